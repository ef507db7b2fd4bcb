// Package explain says why a tag or a rule gives a Node nothing.
package explain

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/wanted"
)

// Unselected returns an outcome for each tag that the policy does not turn into a label or
// taint, with advice on how to make a label of it.
func Unselected(p *policy.Policy, instance *machine.Instance) []wanted.Outcome {
	tags := maps.Clone(instance.AllTags())
	for _, outcome := range wanted.Candidates(p, instance) {
		delete(tags, outcome.Source)
	}
	var outcomes []wanted.Outcome
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		outcomes = append(outcomes, wanted.Outcome{Source: key, TagValue: tags[key], Verdict: wanted.NotSelected, Detail: adviceFor(p, key, tags[key])})
	}
	return outcomes
}

func adviceFor(p *policy.Policy, key, value string) string {
	switch meant, resembles := p.ReadsAlike(key); {
	case resembles && strings.TrimSpace(key) != key:
		return fmt.Sprintf("the key starts or ends with a space, so it is not the %q that the policy reads; rename the tag", meant)
	case resembles:
		return fmt.Sprintf("the key differs in letter case from the %q that the policy reads; rename the tag, or correct the policy", meant)
	case strings.TrimSpace(key) != key:
		return "the key starts or ends with a space, and no flag can name such a key; rename the tag"
	case p.Writes(key) && !p.Inherits(key):
		return "the tagger writes this tag"
	case wanted.IsAutoscalerTag(key, value):
		return "--" + policy.FlagAutoscalerTags + " would read it"
	}

	// Judge the label that following the advice would yield. FromRule skips the check for a
	// restricted key, which the advised flag would allow.
	advice, label := flagFor(policy.FlagImportTags, key+"=NAME")+" would import it", wanted.Outcome{Slot: keys.LabelSlot(keys.Namespace + "NAME"), Value: value, FromRule: true}
	if keys.CheckKey(keys.Namespace+key) == nil {
		advice, label.Key = flagFor(policy.FlagImportTags, key)+" would import it", keys.Namespace+key
	} else if keys.CheckKey(key) == nil && keys.TierOf(key, rules.Sanitize(value)) != keys.Protected {
		advice, label.Key = flagFor(policy.FlagAllowedPrefixes, key)+" would copy it", key
	}
	wanted.Judge(p, &label)
	if label.Verdict != wanted.Applied {
		return advice + ", but " + label.Detail
	}
	return advice
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_./:=@+-]+$`)

// flagFor returns a list flag with one entry, as it is to be typed into a shell.
func flagFor(flag, entry string) string {
	// A list flag is read as one line of CSV.
	if strings.ContainsAny(entry, `,"`) {
		entry = `"` + strings.ReplaceAll(entry, `"`, `""`) + `"`
	}
	if !plainWord.MatchString(entry) {
		entry = "'" + strings.ReplaceAll(entry, "'", `'\''`) + "'"
	}
	return "--" + flag + "=" + entry
}
