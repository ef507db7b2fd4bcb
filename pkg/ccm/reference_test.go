package ccm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/facts"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
	"github.com/aws-node-labeler/aws-node-labeler/tests/golden"
)

const generatedNotice = "<!-- Generated from the code by `make generate`. -->\n\n"

func TestReferencesAreCurrent(t *testing.T) {
	golden.Check(t, "../../docs/flags.md", flagReference(t))
	golden.Check(t, "../../docs/facts.md", factReference())
	golden.Check(t, "../../docs/metrics.md", metricReference())
}

func flagReference(t *testing.T) string {
	cmd, err := newCommand()
	if err != nil {
		t.Fatal(err)
	}
	page := generatedNotice + "# Flags\n\n" +
		"These are the flags that `aws-cloud-controller-manager` adds to the stock ones, which `--help` lists.\n" +
		"The kubectl plugin takes them too. Lists are comma-separated, and add up when a flag is repeated.\n\n" +
		fmt.Sprintf("Name `%s` or `%s` in `--controllers`, and turn on its gate: `--feature-gates=%s=true` or\n`--feature-gates=%s=true`.\n\n",
			labelerName, taggerName, nodeLabelerGate, instanceTaggerGate) +
		"| Flag | Default | Meaning |\n|---|---|---|\n"
	for _, controller := range []string{labelerName, taggerName} {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if strings.HasPrefix(f.Name, controller+"-") {
				value := strings.Trim(f.DefValue, "[]")
				if value != "" {
					value = "`" + value + "`"
				}
				page += fmt.Sprintf("| `--%s` | %s | %s |\n", f.Name, value, f.Usage)
			}
		})
	}
	return page
}

func metricReference() string {
	page := generatedNotice + "# Metrics\n\n" +
		"These are served beside the stock metrics, at `/metrics` on the secure port (10258). The caller needs the right to `get`\n" +
		"that URL. Only the leader counts Nodes. The stock `workqueue_*` metrics cover the queues `node_labeler` and `instance_tagger`.\n\n" +
		"| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n"
	for _, m := range metrics.New().Reference {
		page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", m.Name, m.Type, strings.Join(m.Labels, ", "), m.Help)
	}
	return page
}

func factReference() string {
	page := generatedNotice + "# Facts\n\n" +
		"A [rule](labels.md#rules) can test these facts in its `match`, and use them as `${fact}`. AWS is asked only for those that the policy uses.\n"
	table := func(specs []rules.FactSpec) {
		page += "\n| Fact | Meaning | Values | May be absent |\n|---|---|---|---|\n"
		for _, spec := range specs {
			name, values, absent := string(spec.Kind), "Any text", ""
			if spec.Keyed {
				name += ":KEY"
			}
			switch {
			case spec.Number:
				values = "A number, such as `" + spec.Example + "`"
			case spec.Example != "" && spec.Values == nil:
				values = "Such as `" + spec.Example + "`"
			case spec.Values != nil:
				values = "`" + strings.Join(spec.Values, "`, `") + "`"
			}
			if spec.Keyed || spec.Optional {
				absent = "Yes"
			}
			if spec.Changes {
				spec.Doc += ". It [changes while a Node runs](labels.md#facts-that-change)"
			}
			page += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, spec.Doc, values, absent)
		}
	}
	for _, source := range facts.All {
		read := "for each joining Node and at each resync"
		if !slices.ContainsFunc(source.Specs(), func(spec rules.FactSpec) bool { return !spec.Changes }) {
			read = "after a Node has joined and at each resync"
		}
		if source.Keeps > 0 {
			read = fmt.Sprintf("once in %v hours", source.Keeps.Hours())
		}
		page += fmt.Sprintf("\n## From the %s\n\nThese need `%s`, and are read %s, up to %d in a call. For `plan -f`, save the output of `%s`.\n",
			source.Name, source.Action, read, source.PerCall, source.Output.Command)
		table(source.Specs())
	}
	page += "\n## From the cluster\n\nThese exist only under the [tagger's](tagger.md) `instanceTags`. A kubelet or a pod can choose their values, so they never decide a label.\n"
	table(rules.NodeFacts)
	return page
}
