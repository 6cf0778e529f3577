// Package bench holds the benchmarks behind docs/performance.md, which make bench runs. They work on Linux,
// and send traffic only within network namespaces of their own.
package bench
