package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

func (e *env) addWebhook() *harness.Webhook {
	e.Helper()
	webhook, err := e.cluster.AddWebhook(e.Context())
	e.must(err)
	return webhook
}

func TestWebhookLabelsTheFirstVersion(t *testing.T) {
	for mode, flags := range map[string][]string{"standalone": harness.StandaloneFlags(), "in-process": harness.InProcessFlags()} {
		t.Run(mode, func(t *testing.T) {
			e := newEnv(t)
			if mode == "standalone" {
				e.stock()
			}
			e.start(managerBinary, slices.Concat(flags, e.addWebhook().Flags, []string{recipeFlag("eniconfig"), allowRoles, autoscalerTags, fastResync})...)
			e.must(e.cluster.WaitForHold(t.Context()))

			instance := e.launch(tags{role + "ingress": "", caLabel + "tier": "edge", ns + "team": "web"})
			node := harness.NodeFor(instance, harness.Uninitialized)
			node.Labels[ns+"unbacked"] = "x"
			ordinary := all(label(eniConfig, "eni-config-us-east-1a"), label("tier", "edge"), webPlan, noLabel(ns+"unbacked"))
			if err := all(ordinary, noLabel(role+"ingress"), taints(harness.Uninitialized.ToString(), harness.DefaultHold.ToString()))(e.register(node)); err != nil {
				t.Errorf("first version: %v", err)
			}
			e.opensWith(node.Name, ordinary, label(role+"ingress", ""), taints())

			t.Log("what the webhook set is owned")
			e.aws.Untag(instance.ID, caLabel+"tier")
			e.eventually(node.Name, noLabel("tier"))
			e.hasEvents(node.Name)

			fargate := harness.NodeFor(fakeaws.Instance{PrivateDNSName: "fargate-ip-10-0-0-1"})
			fargate.Spec.ProviderID = "aws:///us-east-1a/0123456789abcdef/fargate-ip-10-0-0-1"
			e.must(open(e.register(fargate)))
		})
	}
}

func TestStandbyReplicaServesTheWebhook(t *testing.T) {
	e := newEnv(t)
	e.standalone("--leader-elect")
	standby := e.serve(managerBinary, fakeaws.Env(e.aws.URL()), append(harness.StandaloneFlags("--leader-elect"), e.addWebhook().Flags...)...)
	e.must(e.cluster.WaitForHold(t.Context()))
	created := e.register(harness.NodeFor(e.aws.Launch(webInstance)))
	e.must(all(webPlan, caught)(created))
	e.opensWith(created.Name, webPlan)
	if standby.Leading() {
		t.Error("the replica that served the webhook was not a standby")
	}
	e.waitMetric(standby, 0, "node_labeler_cache_entries", `cache="labeler"`)
}

func TestNodesRegisterWhileTheWebhookIsDown(t *testing.T) {
	e := newEnv(t)
	e.stock()
	flags := append([]string{recipeFlag("eniconfig")}, e.addWebhook().Flags...)
	m := e.standalone(flags...)
	e.must(e.cluster.WaitForHold(t.Context()))
	m.Kill()

	name := e.joinNew(fakeaws.Instance{})
	e.opensWith(name, noLabel(eniConfig))
	e.standalone(flags...)
	e.eventually(name, label(eniConfig, "eni-config-us-east-1a"))
}

// The API server gives up on the webhook long before AWS would answer, so the
// taint shows that the webhook did not wait for it.
func TestWebhookHoldsTheNodeWhileAWSIsDown(t *testing.T) {
	for _, code := range []string{fakeaws.Hang, fakeaws.Unauthorized} {
		t.Run(code, func(t *testing.T) {
			e := newEnv(t)
			e.aws.Set(fakeaws.Knobs{Fail: fakeaws.FailOurs(code)})
			e.standalone(e.addWebhook().Flags...)
			e.must(e.cluster.WaitForHold(t.Context()))
			node := harness.NodeFor(e.aws.Launch(webInstance))
			node.Labels[ns+"unbacked"] = "x"
			e.must(all(caught, noLabel(ns+"team"))(e.register(node)))

			e.aws.Set(fakeaws.Knobs{})
			e.opensWith(node.Name, webPlan, noLabel(ns+"unbacked"))
		})
	}
}

// post sends a body straight to the webhook, on a new connection.
func (e *env) post(webhook *harness.Webhook, body io.Reader) (status int, answer string, err error) {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(webhook.CA)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: pool, ServerName: webhook.ServerName}, ForceAttemptHTTP2: true}, Timeout: timeout}
	defer client.CloseIdleConnections()
	request, err := http.NewRequestWithContext(e.Context(), http.MethodPost, webhook.URL, body)
	if err != nil {
		return 0, "", err
	}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

func reviewOf(t *testing.T, node *v1.Node) io.Reader {
	data, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{
		UID: "uid", Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Node"}, Operation: admissionv1.Create, Object: runtime.RawExtension{Object: node},
	}})
	if err != nil {
		t.Error(err)
	}
	return strings.NewReader(string(data))
}

func TestWebhookRefusesMalformedRequests(t *testing.T) {
	e := newEnv(t)
	webhook := e.addWebhook()
	e.standalone(webhook.Flags...)
	huge := strings.Repeat(" ", 3<<20+1)
	stalled, writer := io.Pipe()
	defer writer.Close()
	for name, test := range map[string]struct {
		body io.Reader
		want int
	}{
		"not JSON":            {strings.NewReader("{"), http.StatusBadRequest},
		"no request":          {strings.NewReader("{}"), http.StatusBadRequest},
		"not a Node":          {strings.NewReader(`{"request":{"uid":"u","kind":{"version":"v1","kind":"Node"},"operation":"CREATE","object":{"spec":1}}}`), http.StatusBadRequest},
		"too large":           {strings.NewReader(huge), http.StatusRequestEntityTooLarge},
		"too large, streamed": {io.MultiReader(strings.NewReader(huge)), http.StatusRequestEntityTooLarge},
		"never ends":          {stalled, http.StatusBadRequest},
		"another kind":        {strings.NewReader(`{"request":{"uid":"u","kind":{"version":"v1","kind":"Pod"},"operation":"CREATE"}}`), http.StatusOK},
	} {
		if status, answer, err := e.post(webhook, test.body); err != nil || status != test.want {
			t.Errorf("%s: got %d %q (%v), want %d", name, status, answer, err, test.want)
		}
	}
	if calls := e.aws.OurCalls(); len(calls) > 0 {
		t.Errorf("malformed requests caused AWS calls: %v", calls)
	}
}

func TestCallersCannotMakeTheWebhookExceedItsAWSRate(t *testing.T) {
	e := newEnv(t)
	webhook := e.addWebhook()
	m := e.standalone(webhook.Flags...)
	started := time.Now()
	workqueue.ParallelizeUntil(t.Context(), 50, 500, func(i int) {
		unknown := fakeaws.Instance{ID: fmt.Sprintf("i-%017x", 1000+i), PrivateDNSName: "unknown"}
		if _, answer, err := e.post(webhook, reviewOf(t, harness.NodeFor(unknown))); err != nil || !strings.Contains(answer, `"allowed":true`) {
			t.Errorf("got %q, %v", answer, err)
		}
	})
	if calls, limit := len(e.aws.OurCalls()), 14+int(2*time.Since(started).Seconds())+1; calls > limit {
		t.Errorf("made %d AWS calls, want at most %d", calls, limit)
	}
	e.waitMetric(m, 0, "node_labeler_cache_entries", `cache="instances"`)
}

func TestWebhookReloadsItsCertificate(t *testing.T) {
	e := newEnv(t)
	webhook := e.addWebhook()
	e.standalone(webhook.Flags...)
	e.must(e.cluster.WaitForHold(t.Context()))
	var err error
	webhook.CA, err = harness.WriteCertificate(webhook.CertDir)
	e.must(err)
	e.until(func() error {
		_, _, err := e.post(webhook, strings.NewReader("{}"))
		return err
	})
}

func TestWebhookChangesNothingInADryRun(t *testing.T) {
	e := newEnv(t)
	webhook := e.addWebhook()
	e.standalone(append(webhook.Flags, "--node-labeler-dry-run")...)
	_, answer, err := e.post(webhook, reviewOf(t, harness.NodeFor(e.aws.Launch(webInstance))))
	if err != nil || !strings.Contains(answer, `"allowed":true`) || strings.Contains(answer, "patch") {
		t.Errorf("got %q, %v", answer, err)
	}
}
