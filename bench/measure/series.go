package measure

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

// Series is the results of measuring one thing again and again. It must not be empty when it is read.
type Series []float64

// Quantile returns the result that a share of them, from 0 to 1, does not exceed.
func (s Series) Quantile(share float64) float64 {
	return slices.Sorted(slices.Values(s))[int(share*float64(len(s)-1)+0.5)]
}

// Median is the quantile of one half.
func (s Series) Median() float64 { return s.Quantile(0.5) }

// Over returns the ratio in each round. Two runs of a round are neighbours in time, so that it has less of
// the machine's drift than a ratio of medians.
func (s Series) Over(base Series) (ratios Series) {
	for i := range s {
		ratios = append(ratios, s[i]/base[i])
	}
	return ratios
}

// Format gives the median, with the middle half of the results after it.
func (s Series) Format(decimals int, unit string) string {
	return fmt.Sprintf("%.*f %s (%.*f to %.*f)", decimals, s.Median(), unit, decimals, s.Quantile(0.25), decimals, s.Quantile(0.75))
}

// MiB formats a number of bytes.
func MiB(bytes int) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// Table prints rows of cells under a title. The first row is the heading.
func Table(title string, rows ...[]string) {
	fmt.Printf("\n%s\n\n", title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	w.Flush()
	fmt.Println()
}
