// Genmesh prints the mesh that the benchmarks use, to give to other tools.
package main

import (
	"flag"
	"log"
	"os"

	"github.com/clewmesh/clew/bench/largemesh"
)

func main() {
	services := flag.Int("services", 1000, "how many services it has")
	live := flag.Bool("live", false, "give ready Pods, EndpointSlices and cluster IPs in place of Deployments")
	flag.Parse()
	mesh, err := largemesh.Generate(0, *services, *live)
	if err == nil {
		_, err = os.Stdout.Write(mesh)
	}
	if err != nil {
		log.Fatal(err)
	}
}
