package plugin

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// progress keeps one line up to date on a terminal, and prints nothing elsewhere.
type progress struct {
	terminal *os.File
}

func progressOf(cmd *cobra.Command) progress {
	if file, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return progress{terminal: file}
	}
	return progress{}
}

const progressWidth = 60

// show updates the line. A total of 0 means that the total is not known.
func (p progress) show(what string, done, total int) {
	if total > 0 {
		what = fmt.Sprintf("%s: %d of %d", what, done, total)
	}
	if p.terminal != nil {
		fmt.Fprintf(p.terminal, "\r%-*s\r", progressWidth, what)
	}
}

func (p progress) clear() { p.show("", 0, 0) }
