package policy

import (
	"fmt"
	"strings"
)

// Problems is everything that is wrong with a configuration. Each entry starts
// with the flag or the place in the file.
type Problems []string

// Error is one line for one problem, and a list for more.
func (p Problems) Error() string {
	if len(p) == 1 {
		return p[0]
	}
	return fmt.Sprintf("the configuration has %d problems:\n  %s", len(p), strings.Join(p, "\n  "))
}

// add records err, if there is one. Each line of a joined error is a problem.
func (p *Problems) add(where string, err error) {
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		*p = append(*p, where+": "+line)
	}
}
