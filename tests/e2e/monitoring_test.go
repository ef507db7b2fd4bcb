//go:build prometheus

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func prometheusTool(t *testing.T, name string) string {
	bin, err := harness.Tool(t.Context(), "prometheus")
	if err != nil {
		t.Fatal(err)
	}
	return filepath.Join(bin, name)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	var rule struct{ Spec json.RawMessage }
	cases, err := os.ReadFile("testdata/alerts.yaml")
	dir := t.TempDir()
	if err := errors.Join(err,
		yaml.Unmarshal([]byte(render(t, "metrics: {alerts: {enabled: true}}", "--show-only=templates/alerts.yaml")), &rule),
		os.WriteFile(filepath.Join(dir, "rules.yaml"), rule.Spec, 0o600), os.WriteFile(filepath.Join(dir, "cases.yaml"), cases, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	run(t, nil, "", prometheusTool(t, "promtool"), "test", "rules", filepath.Join(dir, "cases.yaml")).ok(t)
	for _, alert := range regexp.MustCompile(`NodeLabeler\w+`).FindAllString(string(rule.Spec), -1) {
		contains(t, string(cases), alert)
	}
}

func TestDashboardQueriesHaveAnswers(t *testing.T) {
	e := newEnv(t)
	m := e.standalone(append(e.addWebhook().Flags, fastResync)...)
	address := fmt.Sprint("127.0.0.1:", harness.FreePort())
	config := fmt.Sprintf("scrape_configs: [{job_name: labeler, scrape_interval: 1s, scheme: https, tls_config: {insecure_skip_verify: true}, static_configs: [{targets: [%q]}]}]", m.Address())
	prometheus, err := harness.StartProcess(t.TempDir(), nil, prometheusTool(t, "prometheus"),
		"--config.file="+writeFile(t, config), "--web.listen-address="+address, "--storage.tsdb.path=data")
	e.must(err)
	t.Cleanup(prometheus.Kill)

	var configMap v1.ConfigMap
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	e.must(yaml.Unmarshal([]byte(render(t, "metrics: {dashboard: {enabled: true}}", "--show-only=templates/dashboard.yaml")), &configMap))
	e.must(json.Unmarshal([]byte(configMap.Data["aws-node-labeler.json"]), &dashboard))
	if configMap.Labels["grafana_dashboard"] != "1" || len(dashboard.Panels) == 0 {
		t.Fatalf("got %v", configMap)
	}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			// Grafana leaves the variable empty where no series has the label.
			contains(t, target.Expr, `cluster="$cluster"`)
			query := strings.ReplaceAll(target.Expr, "$cluster", "")
			e.until(func() error {
				// A rate needs something to happen between two scrapes.
				e.join(e.launch(tags{ns + "team": "web", ns + "bad": "a b"}))
				out := run(t, nil, "", prometheusTool(t, "promtool"), "query", "instant", "http://"+address, query)
				if out.code != 0 || !regexp.MustCompile(`=> [0-9]`).MatchString(out.stdout) {
					time.Sleep(time.Second)
					return fmt.Errorf("%s gives %+v", target.Expr, out)
				}
				return nil
			})
		}
	}
}
