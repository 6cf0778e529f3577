// Command meshecho takes the place of echo-advanced, the backend of Gateway API's mesh tests, whose
// source is not in the suite's module. It has only what those tests use.
//
// Under the name client, it sends requests and prints their outcome as the suite reads it. Under any
// other, it serves HTTP and gRPC.
package main

import (
	"log"
	"os"
	"path/filepath"
)

func main() {
	run := serve
	if filepath.Base(os.Args[0]) == "client" {
		run = call
	}
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
