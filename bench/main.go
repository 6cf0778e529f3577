// Bench measures the CPU that a pair of Clew's sidecars spends on a request, beside a pair of
// HAProxy processes doing the same hop. It runs on Linux, and sends traffic only to 127.0.0.1.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"
)

type options struct {
	clew     string
	rounds   int
	duration time.Duration
	profile  string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) == 3 && os.Args[1] == sidecarCommand {
		err = runSidecar(ctx, os.Args[2])
	} else {
		var o options
		flag.StringVar(&o.clew, "clew", "bin/clew", "the clew `binary`")
		flag.IntVar(&o.rounds, "rounds", 31, "how many times each contender runs")
		flag.DurationVar(&o.duration, "duration", time.Second, "how long each run lasts, in whole seconds")
		flag.StringVar(&o.profile, "profile", "", "write the sidecars' CPU profiles into this `folder`")
		flag.Parse()
		err = run(ctx, o)
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	for _, program := range []string{"haproxy", "nginx", "wrk"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%s is missing; on Debian: apt-get install haproxy nginx-light wrk", program)
		}
	}
	if o.rounds < 1 || o.duration < time.Second {
		return errors.New("there must be at least one round of one second")
	}
	r, err := newRig(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()
	contenders, err := r.startAll()
	if err != nil {
		return err
	}
	samples := make([][]sample, len(contenders))
	// Round 0 warms up. Taking turns spreads a noisy machine's drift over all alike.
	for round := range o.rounds + 1 {
		for i, c := range contenders {
			s, err := c.measure(ctx, o.duration)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			if round > 0 {
				samples[i] = append(samples[i], s)
			}
		}
	}
	return report(contenders, samples, o)
}

// report compares each contender with the first.
func report(contenders []contender, samples [][]sample, o options) error {
	fmt.Printf("HTTP/1.1 through a pair with mutual TLS: %d B replies, %d connections, medians of %d runs of %s\n\n", replySize, connections, o.rounds, o.duration)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(w, "PROXIES\tCPU A REQUEST\tRANGE\tREQUESTS/S\tAGAINST HAPROXY")
	var baseline float64
	for i, c := range contenders {
		cpu, rate := sorted(samples[i], sample.microsecondsEach), sorted(samples[i], sample.perSecond)
		if i == 0 {
			baseline = median(cpu)
		}
		fmt.Fprintf(w, "%s\t%.1f µs\t%.1f to %.1f\t%.0f\t%.2f ×\n", c.name, median(cpu), cpu[0], cpu[len(cpu)-1], median(rate), median(cpu)/baseline)
	}
	return w.Flush()
}

func sorted(samples []sample, figure func(sample) float64) (figures []float64) {
	for _, s := range samples {
		figures = append(figures, figure(s))
	}
	slices.Sort(figures)
	return figures
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
