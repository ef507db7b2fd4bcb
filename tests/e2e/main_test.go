// Package e2e tests the real binaries on a real API server, with AWS emulated
// behind the real SDK.
package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// Set by TestMain.
var root, kubeBin, helmBin, managerBinary, pluginBinary, stockBinary string

// idle holds the clusters that no test is using. Starting one takes seconds.
var idle struct {
	sync.Mutex
	clusters []*harness.Cluster
}

func TestMain(m *testing.M) {
	ctx := context.Background()
	var errs [6]error
	root, errs[0] = harness.Root()
	managerBinary, errs[1] = harness.Build(ctx, harness.ManagerCommand)
	pluginBinary, errs[2] = harness.Build(ctx, harness.PluginCommand)
	helmBin, errs[3] = harness.Tool(ctx, "helm")
	flag.Parse()
	if !testing.Short() {
		kubeBin, errs[4] = harness.Tool(ctx, "kubernetes")
		stockBinary, errs[5] = harness.Build(ctx, harness.StockCommand)
	}
	if err := errors.Join(errs[:]...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}

	m.Run()
	for _, cluster := range idle.clusters {
		cluster.Stop()
	}
}

// skipIfQuick is for the tests that need the Kubernetes programs or the stock controller manager.
func skipIfQuick(t *testing.T) {
	if testing.Short() {
		t.Skip("make test-quick leaves this out")
	}
}

func startCluster(t *testing.T, apiServerFlags ...string) *harness.Cluster {
	skipIfQuick(t)
	cluster, err := harness.StartCluster(t.Context(), kubeBin, apiServerFlags...)
	if err != nil {
		t.Fatal(err)
	}
	return cluster
}

// borrowCluster returns an empty cluster that is the test's alone until it ends.
func borrowCluster(t *testing.T) (cluster *harness.Cluster) {
	idle.Lock()
	if n := len(idle.clusters); n > 0 {
		cluster, idle.clusters = idle.clusters[n-1], idle.clusters[:n-1]
	}
	idle.Unlock()
	if cluster == nil {
		cluster = startCluster(t)
	}
	t.Cleanup(func() {
		if err := empty(cluster); err != nil {
			t.Errorf("emptying the cluster: %v", err)
			cluster.Stop()
			return
		}
		idle.Lock()
		defer idle.Unlock()
		idle.clusters = append(idle.clusters, cluster)
	})
	return cluster
}

func empty(cluster *harness.Cluster) error {
	ctx, client := context.Background(), cluster.Client
	now, all := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}
	return errors.Join(
		client.AdmissionregistrationV1().MutatingWebhookConfigurations().DeleteCollection(ctx, now, all),
		client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(ctx, now, all),
		client.CoreV1().Nodes().DeleteCollection(ctx, now, all),
		client.CoreV1().Events(metav1.NamespaceDefault).DeleteCollection(ctx, now, all),
		client.CoreV1().ConfigMaps(metav1.NamespaceSystem).DeleteCollection(ctx, now, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name"}),
		client.CoordinationV1().Leases(metav1.NamespaceSystem).DeleteCollection(ctx, now, all),
	)
}
