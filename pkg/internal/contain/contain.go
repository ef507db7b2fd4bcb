// Package contain keeps a bug in the labeler or the tagger from ending the
// process, which also runs the stock controllers.
package contain

import (
	"fmt"
	"runtime/debug"
)

// Panic runs f, and returns a panic in it as an error with its stack.
func Panic(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
