package plugin

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/config"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// wording says how messages name a setting. They name the Helm value if the user gave values, and the
// flag if the user gave flags.
type wording int

const (
	asWritten wording = iota
	inValues
	inFlags
)

func wordingOf(cmd *cobra.Command) wording {
	switch hasValues, hasFlags := cmd.Flags().Changed(flagValues), hasPolicyFlag(cmd); {
	case hasValues == hasFlags:
		return asWritten
	case hasValues:
		return inValues
	default:
		return inFlags
	}
}

var renamers = sync.OnceValue(func() map[wording]*strings.Replacer {
	var toValues, toFlags []string
	for _, name := range config.FlagNames() {
		// The policy is a file's path in the one, and its content in the other.
		if name != policy.FlagConfig {
			section, key := config.ValuesKey(name)
			toValues = append(toValues, "--"+name, section+"."+key)
			toFlags = append(toFlags, section+"."+key, "--"+name)
		}
	}
	return map[wording]*strings.Replacer{inValues: strings.NewReplacer(toValues...), inFlags: strings.NewReplacer(toFlags...)}
})

// quotedOrNot splits a message into the user's text, which is in quotes, and the rest.
var quotedOrNot = regexp.MustCompile(`"(\\.|[^"\\])*"|[^"]+`)

// of returns a message in this wording.
func (w wording) of(text string) string {
	if w == asWritten || renamers()[w].Replace(text) == text {
		return text
	}
	return quotedOrNot.ReplaceAllStringFunc(text, func(part string) string {
		if strings.HasPrefix(part, `"`) {
			return part
		}
		return renamers()[w].Replace(part)
	})
}

func (w wording) all(texts []string) (reworded []string) {
	for _, text := range texts {
		reworded = append(reworded, w.of(text))
	}
	return reworded
}

// rewordErrors has a command's errors go by the user's wording.
func rewordErrors(cmd *cobra.Command) {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if err == nil {
			return nil
		}
		if text := wordingOf(cmd).of(err.Error()); text != err.Error() {
			return errors.New(text)
		}
		return err
	}
}

// inWordsOf rewords the report's explanations, and leaves its tags and labels as they are.
func (r nodeReport) inWordsOf(w wording) nodeReport {
	r.Unknown, r.Identity = w.of(r.Unknown), w.of(r.Identity)
	for i := range r.Entries {
		r.Entries[i].Detail = w.of(r.Entries[i].Detail)
	}
	return r
}
