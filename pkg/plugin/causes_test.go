package plugin

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestErrorsNameTheRealCause(t *testing.T) {
	rules := func(text string) string {
		return "{mode: standalone, nodeLabeler: {clusterID: demo, policy: {rules: " + text + "}}}"
	}
	for _, test := range []struct{ command, file, want string }{
		{"validate", rules(`[{labels: {a: "$${lifecycle}"}}]`), "Flux's escape"},
		{"validate", `{mode: standalone, nodeLabeler: {clusterID: "${cluster}"}}`, "has not been substituted"},
		{"validate", rules(`[{name: "a\u200db", labels: {a: b}}]`), "U+200D"},
		{"validate", rules(`{labels: {a: b}}`), "start the rule with a dash"},
		{"validate", rules(`{a: {name: b, labels: {a: b}}}`), "named by its key"},
		{"plan -f", `{"InstanceId": "i-0123456789abcdef0", "State": {"Name": null}}`, "State.Name is missing or null"},
		{"plan -f", `{"apiVersion": "example.com/v1", "kind": "Widget"}`, "it has a Widget"},
		{"plan -f", `{"apiVersion": "v1", "kind": "NodeList", "items": []}`, "without --raw"},
		{"plan -f", `{"apiVersion": "v1", "kind": "List", "metadata": {"continue": "x"}, "items": []}`, "one page of several"},
		{"plan -f", "apiVersion: v1\nkind: Node", "kubectl get -o json"},
	} {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(test.file), 0o600); err != nil {
			t.Fatal(err)
		}
		cmd := newCommand()
		cmd.SetErr(io.Discard)
		cmd.SetArgs(append(strings.Fields(test.command), path))
		if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s of %s: got %v, want %q", test.command, test.file, err, test.want)
		}
	}
}
