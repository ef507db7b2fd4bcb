package ccm

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// These patterns let the chart refuse bad entries as it renders, which is all that Argo CD
// runs. They must take whatever the program takes.

const (
	blank   = `[\s\p{Z}]*`
	keyName = `[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?`
	domain  = `[a-z0-9][-a-z0-9.]*`
	fullKey = `(` + domain + `/)?` + keyName
)

var (
	effectName = `_*(` + inAnyCase("No") + `(` + inAnyCase("Schedule") + `|` + inAnyCase("Execute") + `)|` + inAnyCase("PreferNoSchedule") + `)`

	effect   = matching("write NoSchedule, PreferNoSchedule or NoExecute", blank+effectName+blank)
	prefixes = entries(config.PrefixForms,
		domain+`/(`+keyName+`|([A-Za-z0-9][-A-Za-z0-9_.]*)?\*)?|`+domain+`|[A-Za-z0-9][-A-Za-z0-9_]*\*?`)
	approvals = entries(strings.ReplaceAll(policy.ApprovalForms, "*", "[*]"),
		fullKey+blank+`(-|=[^:,]*|(=[^:,]*)?:`+blank+effectName+blank+`-?)`)
)

// inAnyCase also allows underscores, as in NO_SCHEDULE.
func inAnyCase(word string) (pattern string) {
	for _, letter := range word {
		pattern += fmt.Sprintf("[%s%s]_*", strings.ToUpper(string(letter)), strings.ToLower(string(letter)))
	}
	return pattern
}

// matching starts the pattern with the advice, as an alternative that no text can match.
// Helm prints the pattern when it refuses a value, and has no other place for a message.
func matching(advice, pattern string) schema {
	return schema{Type: []string{"string"}, Pattern: `$.(` + advice + `)|^` + pattern + `$`}
}

// entries is for one item of a list. A flag splits it at commas, and takes quotes off.
func entries(advice, entry string) schema {
	return matching(advice, `(`+blank+`"?`+blank+`(`+entry+`)?`+blank+`"?`+blank+`(,|$))*`)
}

func TestSchemaTakesWhatTheProgramTakes(t *testing.T) {
	// These are all the entries of up to four pieces.
	pieces := []string{"", "a", "B", "x.io", "/", "-", "_", ".", "*", "=", ":", " ", "NoSchedule", ":NO_EXECUTE", ":prefernoschedule"}
	candidates := []string{""}
	for range 4 {
		var longer []string
		for _, start := range candidates {
			for _, piece := range pieces {
				longer = append(longer, start+piece)
			}
		}
		candidates = longer
	}
	for name, test := range map[string]struct {
		schema  schema
		parse   func(string) error
		refused []string
	}{
		"prefix":   {prefixes, errorOf(keys.ParsePrefix), []string{"*", "*.example.com", "example.com*", "a b", "Example.com/", "a/b/c", "ok,*"}},
		"approval": {approvals, errorOf(policy.ParseApproval), []string{"team", "-", "a=b:NoSched", "a:NoSchedule--", "a b-", "=x"}},
		"effect":   {effect, errorOf(keys.ParseEffect), []string{"NoSched", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			pattern := regexp.MustCompile(test.schema.Pattern)
			for _, entry := range test.refused {
				if pattern.MatchString(entry) || test.parse(entry) == nil {
					t.Errorf("%q is taken", entry)
				}
			}
			for _, entry := range candidates {
				if !pattern.MatchString(entry) && test.parse(strings.TrimSpace(entry)) == nil {
					t.Fatalf("the schema refuses %q", entry)
				}
			}
		})
	}
}

func errorOf[T keys.Prefix | policy.Edit | ~string](parse func(string) (T, error)) func(string) error {
	return func(entry string) error {
		_, err := parse(entry)
		return err
	}
}
