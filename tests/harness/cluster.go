package harness

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Cluster is etcd and an API server with Node and RBAC authorization and
// NodeRestriction.
type Cluster struct {
	// Dir holds all of its files, and goes with Stop.
	Dir string
	// Bin holds the Kubernetes programs.
	Bin string
	// Config, Client and Kubeconfig are an administrator's.
	Config     *rest.Config
	Client     kubernetes.Interface
	Kubeconfig string

	etcd, apiServer, controllers *Process
	apiServerArgs                []string
}

// StartCluster starts the programs in bin, a directory from Tool. Nothing but the
// product writes to its Nodes, so a test can count their versions.
func StartCluster(ctx context.Context, bin string, apiServerFlags ...string) (*Cluster, error) {
	// These two need kube-controller-manager to finish their work.
	return startCluster(ctx, bin, append([]string{"--disable-admission-plugins=TaintNodesByCondition,ServiceAccount"}, apiServerFlags...))
}

// StartFullCluster also runs kube-controller-manager, with all default admission
// plugins on. It evicts pods, and creates those of workloads.
func StartFullCluster(ctx context.Context, bin string, apiServerFlags ...string) (*Cluster, error) {
	c, err := startCluster(ctx, bin, apiServerFlags)
	if err != nil {
		return nil, err
	}
	c.controllers, err = StartProcess(c.Dir, nil, filepath.Join(bin, "kube-controller-manager"),
		"--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=200", "--kube-api-burst=400",
		"--controllers=node-lifecycle-controller,taint-eviction-controller,daemonset-controller,deployment-controller,"+
			"replicaset-controller,job-controller,serviceaccount-controller,garbage-collector-controller",
		// No kubelet sends heartbeats.
		"--node-monitor-grace-period=24h", "--node-startup-grace-period=24h")
	if err == nil {
		err = c.controllers.WaitUntil(ctx, func() error {
			_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
			return err
		})
	}
	if err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func startCluster(ctx context.Context, bin string, apiServerFlags []string) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "aws-node-labeler-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir, Bin: bin, apiServerArgs: apiServerFlags}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) error {
	etcdURL := fmt.Sprintf("http://127.0.0.1:%d", FreePort())
	peerURL := fmt.Sprintf("http://127.0.0.1:%d", FreePort())
	var err error
	c.etcd, err = StartProcess(c.Dir, nil, filepath.Join(c.Bin, "etcd"),
		"--data-dir=etcd", "--unsafe-no-fsync", "--listen-client-urls="+etcdURL, "--advertise-client-urls="+etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL)
	if err != nil {
		return err
	}

	token, port := rand.Text(), FreePort()
	ca, certErr := WriteCertificate(c.Dir)
	signingKey, keyErr := keyutil.MakeEllipticPrivateKeyPEM()
	if err := errors.Join(certErr, keyErr,
		os.WriteFile(filepath.Join(c.Dir, "signing.key"), signingKey, 0o600),
		os.WriteFile(filepath.Join(c.Dir, "tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
	); err != nil {
		return err
	}
	c.apiServerArgs = append(c.apiServerArgs,
		"--etcd-servers="+etcdURL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", fmt.Sprintf("--secure-port=%d", port),
		// The API server calls a webhook at its Service's address, which must not leave this machine.
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.96.0.0/16",
		"--tls-cert-file=tls.crt", "--tls-private-key-file=tls.key", "--client-ca-file=tls.crt",
		"--requestheader-client-ca-file=tls.crt", "--requestheader-allowed-names=none", "--token-auth-file=tokens.csv",
		"--service-account-key-file=signing.key", "--service-account-signing-key-file=signing.key",
		"--service-account-issuer=https://127.0.0.1",
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction",
	)

	c.Config = &rest.Config{
		Host:            fmt.Sprintf("https://127.0.0.1:%d", port),
		BearerToken:     token,
		TLSClientConfig: rest.TLSClientConfig{CAData: ca},
		ContentConfig:   rest.ContentConfig{ContentType: runtime.ContentTypeProtobuf},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.WriteKubeconfig(token); err != nil {
		return err
	}
	return c.RestartAPIServer(ctx)
}

// RestartAPIServer kills the API server, and waits until a new one is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) (err error) {
	c.apiServer.Kill()
	if c.apiServer, err = StartProcess(c.Dir, nil, filepath.Join(c.Bin, "kube-apiserver"), c.apiServerArgs...); err != nil {
		return err
	}
	return c.apiServer.WaitUntil(ctx, func() error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// StartScheduler starts kube-scheduler. The caller kills it.
func (c *Cluster) StartScheduler() (*Process, error) {
	return StartProcess(c.Dir, nil, filepath.Join(c.Bin, "kube-scheduler"), "--kubeconfig="+c.Kubeconfig, "--leader-elect=false", "--secure-port=0")
}

// Stop ends the programs and removes their files.
func (c *Cluster) Stop() {
	c.controllers.Kill()
	c.apiServer.Kill()
	c.etcd.Kill()
	if err := os.RemoveAll(c.Dir); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
}

// WriteKubeconfig writes a kubeconfig for a token, and returns its path.
func (c *Cluster) WriteKubeconfig(token string) (string, error) {
	path := filepath.Join(c.Dir, "kubeconfig-"+rand.Text()[:6])
	return path, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"local": {Server: c.Config.Host, CertificateAuthorityData: c.Config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"local": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"local": {Cluster: "local", AuthInfo: "local"}},
		CurrentContext: "local",
	}, path)
}

// KubeconfigOf writes a kubeconfig for a ServiceAccount in kube-system, and returns its path.
func (c *Cluster) KubeconfigOf(ctx context.Context, account string) (string, error) {
	accounts := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceSystem)
	token, err := accounts.CreateToken(ctx, account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return c.WriteKubeconfig(token.Status.Token)
}

// WriteCertificate writes a new tls.crt and tls.key for 127.0.0.1 into dir, and
// returns the certificates that a client must trust.
func WriteCertificate(dir string) ([]byte, error) {
	certificate, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	if err != nil {
		return nil, err
	}
	return certificate, errors.Join(
		os.WriteFile(filepath.Join(dir, "tls.key"), key, 0o600),
		os.WriteFile(filepath.Join(dir, "tls.crt"), certificate, 0o600))
}

// WriteToken writes a dummy token for IRSA or Pod Identity, and returns its path.
func (c *Cluster) WriteToken(token string) (string, error) {
	path := filepath.Join(c.Dir, "aws-token")
	return path, os.WriteFile(path, []byte(token), 0o600)
}
