package config

import (
	"fmt"
	"strings"
)

// A file can repeat one mistake thousands of times, in a value of any length.
const (
	maxProblems      = 200
	maxProblemLength = 2000
)

// Problems is everything that is wrong with a configuration. Each entry starts
// with the flag or the place in the file.
type Problems []string

// Error is one line for one problem, and a list for more.
func (p Problems) Error() string {
	if len(p) == 1 {
		return p[0]
	}
	count := fmt.Sprint(len(p))
	if p.full() {
		count = "at least " + count
	}
	return fmt.Sprintf("the configuration has %s problems:\n  %s", count, strings.Join(p, "\n  "))
}

func (p Problems) full() bool { return len(p) >= maxProblems }

// Add records err, if there is one. Each line of a joined error is a problem.
func (p *Problems) Add(where string, err error) {
	if err == nil {
		return
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		problem := where + ": " + line
		if len(problem) > maxProblemLength {
			problem = strings.ToValidUTF8(problem[:maxProblemLength/2]+"…"+problem[len(problem)-maxProblemLength/2:], "")
		}
		if !p.full() {
			*p = append(*p, problem)
		}
	}
}
