package harness

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
)

// CloudConfig has all that the stock cloud would otherwise ask the instance
// metadata service for.
const CloudConfig = "[Global]\nRegion = " + fakeaws.Region + "\nVPC = " + fakeaws.VPC +
	"\nSubnetID = " + fakeaws.Subnet + "\nKubernetesClusterID = " + fakeaws.ClusterID + "\n"

// StockFlags returns the flags of a stock controller manager, and more. The
// cloud config is the one that StartManager writes.
func StockFlags(more ...string) []string {
	return append([]string{"--cloud-provider=aws", "--cloud-config=cloud.conf", "--configure-cloud-routes=false"}, more...)
}

// InProcessFlags returns the flags of in-process mode, and more.
func InProcessFlags(more ...string) []string {
	return append(StockFlags("--controllers=*,node-labeler", "--feature-gates=NodeLabeler=true"), more...)
}

// StandaloneFlags returns the flags of standalone mode, and more.
func StandaloneFlags(more ...string) []string {
	return append([]string{"--controllers=node-labeler", "--feature-gates=NodeLabeler=true", "--node-labeler-cluster-id=" + fakeaws.ClusterID}, more...)
}

// Manager is a running controller manager.
type Manager struct {
	*Process
	url string
}

// insecure reaches a manager, whose certificate is self-signed and in memory.
var insecure = &http.Client{
	Timeout:   time.Minute,
	Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}},
}

// StartManager runs a controller manager against the cluster, with AWS settings
// from fakeaws, and waits until it serves. Later flags beat the defaults here.
func (c *Cluster) StartManager(ctx context.Context, binary string, awsEnv []string, flags ...string) (*Manager, error) {
	if err := os.WriteFile(filepath.Join(c.Dir, "cloud.conf"), []byte(CloudConfig), 0o600); err != nil {
		return nil, err
	}
	port := FreePort()
	process, err := StartProcess(c.Dir, awsEnv, binary, slices.Concat(
		[]string{"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false"},
		flags,
		[]string{
			"--bind-address=127.0.0.1", "--webhook-bind-address=127.0.0.1", fmt.Sprintf("--secure-port=%d", port),
			"--authorization-always-allow-paths=/healthz,/metrics,/debug/pprof/*",
		})...)
	if err != nil {
		return nil, err
	}
	m := &Manager{Process: process, url: fmt.Sprintf("https://127.0.0.1:%d", port)}
	if err := m.WaitUntil(ctx, func() error { _, err := m.Get(ctx, "/healthz"); return err }); err != nil {
		m.Kill()
		return nil, err
	}
	return m, nil
}

// WaitUntilLeading waits until the manager has started its controllers.
func (m *Manager) WaitUntilLeading(ctx context.Context) error {
	return m.WaitUntil(ctx, func() error {
		if !m.Leading() {
			return errors.New("no controller has started")
		}
		return nil
	})
}

// Leading reports whether the manager runs, and has started its controllers.
func (m *Manager) Leading() bool {
	return !m.Exited() && strings.Contains(m.Log(), `] Started "`)
}

// Address is the host and port of the manager's secure port.
func (m *Manager) Address() string { return strings.TrimPrefix(m.url, "https://") }

// Get fetches a path from the manager's secure port.
func (m *Manager) Get(ctx context.Context, path string) (string, error) {
	return Fetch(ctx, m.url+path)
}

// Fetch gets a URL of a manager's, without checking its certificate.
func Fetch(ctx context.Context, url string) (string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	response, err := insecure.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return string(body), err
}

// Metric sums the samples of a metric that have all of the labels, each given
// as name="value".
func (m *Manager) Metric(ctx context.Context, name string, labels ...string) (float64, error) {
	text, err := m.Get(ctx, "/metrics")
	sum := 0.0
	for lines := bufio.NewScanner(strings.NewReader(text)); err == nil && lines.Scan(); {
		line := lines.Text()
		if (strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")) &&
			!slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			var value float64
			value, err = strconv.ParseFloat(line[strings.LastIndex(line, " ")+1:], 64)
			sum += value
		}
	}
	return sum, err
}

// Webhook is a registration of the webhook, and what a manager needs to serve it.
type Webhook struct {
	URL string
	CA  []byte
	// ServerName is the name in the certificate, if that is not the URL's host.
	ServerName string
	CertDir    string
	Flags      []string
}

// AddWebhook registers the webhook with failurePolicy Ignore, on a free port.
func (c *Cluster) AddWebhook(ctx context.Context) (*Webhook, error) {
	dir, err := os.MkdirTemp(c.Dir, "webhook-")
	if err != nil {
		return nil, err
	}
	port := FreePort()
	w := &Webhook{URL: fmt.Sprintf("https://127.0.0.1:%d/node-labeler", port), CertDir: dir, Flags: []string{
		"--webhooks=node-labeler", fmt.Sprintf("--webhook-secure-port=%d", port),
		"--webhook-tls-cert-file=" + filepath.Join(dir, "tls.crt"), "--webhook-tls-private-key-file=" + filepath.Join(dir, "tls.key"),
	}}
	if w.CA, err = WriteCertificate(dir); err != nil {
		return nil, err
	}
	_, err = c.Client.AdmissionregistrationV1().MutatingWebhookConfigurations().Create(ctx, &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "node-labeler-"},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name:         "node-labeler.tags.ec2.aws.amazon.com",
			ClientConfig: admissionv1.WebhookClientConfig{URL: &w.URL, CABundle: w.CA},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"nodes"}},
			}},
			FailurePolicy:           new(admissionv1.Ignore),
			SideEffects:             new(admissionv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(5)),
			AdmissionReviewVersions: []string{"v1"},
		}},
	}, metav1.CreateOptions{})
	return w, err
}

// HoldsNewNodes reports whether the API server would add a hold to a Node that registered now.
func (c *Cluster) HoldsNewNodes(ctx context.Context) (bool, error) {
	// Without a providerID, this Node causes no AWS call.
	probe := NodeFor(fakeaws.Instance{PrivateDNSName: "probe"}, Uninitialized)
	probe.Spec.ProviderID = ""
	node, err := c.Kubelet(probe.Name).Create(ctx, probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return false, err
	}
	// The API server may add its own taint for a Node that is not ready.
	return slices.ContainsFunc(node.Spec.Taints, func(t v1.Taint) bool { return t.Key != Uninitialized.Key && t.Key != v1.TaintNodeNotReady }), nil
}

// WaitForHold waits until a policy or a webhook holds new Nodes.
func (c *Cluster) WaitForHold(ctx context.Context) error {
	return Poll(ctx, startTimeout, func() error {
		holds, err := c.HoldsNewNodes(ctx)
		if err == nil && !holds {
			return errors.New("nothing adds a hold to a new Node")
		}
		return err
	})
}
