package config

import (
	"fmt"
	"strings"
)

// ExplainSyntaxError adds the likely cause to an error of the YAML parser. The
// usual ones come from pasting, and cannot be seen in an editor.
func ExplainSyntaxError(data []byte, err error) error {
	text := string(data)
	for i, line := range strings.Split(text, "\n") {
		var cause string
		switch content := strings.TrimLeft(line, " "); {
		case strings.HasPrefix(content, "\t"):
			cause = "is indented with a tab; use spaces"
		case strings.HasPrefix(content, "```"):
			cause = "is a Markdown fence; remove it"
		case strings.Contains(content, "\u00a0"):
			cause = "has a no-break space; type a plain one"
		default:
			continue
		}
		return fmt.Errorf("%w; line %d %s", err, i+1, cause)
	}
	if strings.Contains(err.Error(), "expected ','") && strings.Contains(text, "${") {
		return fmt.Errorf("%w; inside { } or [ ], a value with ${...} needs quotes", err)
	}
	return err
}
