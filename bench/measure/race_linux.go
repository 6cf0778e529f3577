package measure

import (
	"flag"
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/clewmesh/clew/internal/meshtest/netnstest"
	"github.com/clewmesh/clew/internal/meshtest/podtest"
)

// Rounds is how often each contender runs.
var Rounds = flag.Int("rounds", 21, "how many times each contender runs, for a second")

// Contender is a way from a client to an app.
type Contender struct {
	Name string
	// Client is the pod in which the load runs, or nil for the node.
	Client *netnstest.Pod
	// The load connects to Address, and asks Host for Target.
	Address      netip.AddrPort
	Host, Target string
	// Proxies are those whose CPU counts.
	Proxies []*podtest.Process
}

// Load sends requests for a second, and returns how many were answered. If any was not, it fails the benchmark.
type Load func(*testing.B, Contender) (requests int)

// CPU returns what its proxies have used.
func (c Contender) CPU() (total time.Duration) {
	for _, p := range c.Proxies {
		total += p.CPU()
	}
	return total
}

// Race has the contenders take turns, which spreads a noisy machine's drift over all alike. It prints each
// one's CPU a request beside the first's.
func Race(b *testing.B, title string, load Load, contenders ...Contender) {
	const warmUps = 2
	costs, rates := make([]Series, len(contenders)), make([]Series, len(contenders))
	for round := range warmUps + *Rounds {
		for i, c := range contenders {
			before := c.CPU()
			if requests := float64(load(b, c)); round >= warmUps {
				costs[i], rates[i] = append(costs[i], float64((c.CPU()-before).Microseconds())/requests), append(rates[i], requests)
			}
		}
	}
	rows := [][]string{{"PROXIES", "CPU A REQUEST", "AGAINST THE FIRST", "REQUESTS/S"}}
	for i, c := range contenders {
		rows = append(rows, []string{c.Name, costs[i].Format(1, "µs"), costs[i].Over(costs[0]).Format(2, "×"), fmt.Sprintf("%.0f", rates[i].Median())})
	}
	Table(fmt.Sprintf("%s: medians of %d rounds, with their middle half", title, *Rounds), rows...)
}
