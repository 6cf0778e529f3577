// Package measure has what the benchmarks share: loads that let no failed request count as work done,
// rounds taken in turn, and tables.
package measure
