package cli

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"golang.org/x/term"

	"github.com/clewmesh/clew/internal/check/render"
	"github.com/clewmesh/clew/internal/printable"
)

// textTo uses colour where a terminal will show it, and its user has not said no.
func textTo(w io.Writer) render.Text {
	return render.Text{Out: w, Color: terminalOf(w) != nil && os.Getenv("NO_COLOR") == ""}
}

// terminalOf returns w if it is a terminal that acts on escape codes, and otherwise nil.
func terminalOf(w io.Writer) *os.File {
	file, ok := w.(*os.File)
	// The old console of Windows would print the codes.
	able := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	if ok && able && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// redraw writes text over the lines that were last drawn, and returns how many it has drawn. What
// was on the screen before stays, and so does the last table.
func redraw(screen *os.File, drawn int, text string) int {
	width, height, err := term.GetSize(int(screen.Fd()))
	if err != nil || width == 0 {
		width, height = 80, 24
	}
	lines := fit(text, width, height-1)
	var back string
	if drawn > 0 {
		back = fmt.Sprintf("\r\x1b[%dA", drawn)
	}
	fmt.Fprint(screen, back, strings.Join(lines, "\x1b[K\n"), "\x1b[K\n\x1b[J")
	return len(lines)
}

// fit cuts text to a screen, so that no line wraps and none scrolls away.
func fit(text string, width, height int) []string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	if height = max(height, 1); len(lines) > height {
		lines = append(lines[:height-1], fmt.Sprintf("(%d more)", len(lines)-height+1))
	}
	for i, line := range lines {
		lines[i] = printable.Cut(line, max(width-1, 3))
	}
	return lines
}
