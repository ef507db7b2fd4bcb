// This program runs the real kubelet's code on a fake container runtime, for `make test-kubelet`. It
// starts no container, needs no privileges, listens on no port, and writes only under -dir.
//
// The runtime is a process of its own (-runtime), so that its containers outlast a kubelet's restart.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"time"

	v1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	cri "k8s.io/cri-client/pkg"
	fakecri "k8s.io/cri-client/pkg/fake"
	"k8s.io/kubernetes/cmd/kubelet/app/options"
	kubeletconfig "k8s.io/kubernetes/pkg/kubelet/apis/config"
	fakecadvisor "k8s.io/kubernetes/pkg/kubelet/cadvisor/testing"
	"k8s.io/kubernetes/pkg/kubelet/cm"
	"k8s.io/kubernetes/pkg/kubemark"
)

// machine is what the kubelet is told about itself.
type machine struct {
	dir, kubeconfig, name, providerID string
	// taint is the key of a NoSchedule taint to register with.
	taint string
	// external has the kubelet wait for a cloud controller manager.
	external bool
}

func main() {
	var m machine
	flags := flag.NewFlagSet("kubelet", flag.ExitOnError)
	isRuntime := flags.Bool("runtime", false, "be the container runtime, and not the kubelet")
	flags.StringVar(&m.dir, "dir", "", "directory for all files and sockets, whose path must be short")
	flags.StringVar(&m.kubeconfig, "kubeconfig", "", "kubeconfig of a user who may impersonate the Node")
	flags.StringVar(&m.name, "name", "", "name of the Node")
	flags.StringVar(&m.providerID, "provider-id", "", "providerID of the Node")
	flags.StringVar(&m.taint, "taint", "", "key of a NoSchedule taint to register with")
	flags.BoolVar(&m.external, "external", false, "register as uninitialized, for a cloud controller manager")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.

	var err error
	switch {
	case m.dir == "":
		err = errors.New("-dir is required")
	case *isRuntime:
		err = m.runRuntime()
	default:
		err = m.runKubelet(context.Background())
	}
	fmt.Fprintln(os.Stderr, "kubelet:", err)
	os.Exit(1)
}

func (m machine) endpoint() string { return "unix://" + filepath.Join(m.dir, "cri.sock") }

// runRuntime returns only if it fails.
func (m machine) runRuntime() error {
	if err := fakecri.NewFakeRemoteRuntime().Start(m.endpoint()); err != nil {
		return fmt.Errorf("starting the runtime: %w", err)
	}
	select {}
}

// runKubelet returns only if it fails.
func (m machine) runKubelet(ctx context.Context) error {
	client, err := m.client()
	if err != nil {
		return fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config, err := m.configuration()
	if err != nil {
		return err
	}
	containers, err := cri.NewRemoteRuntimeServiceBuilder().WithEndpoint(m.endpoint()).WithConnectionTimeout(time.Minute).Build(ctx)
	if err != nil {
		return fmt.Errorf("connecting to the runtime: %w", err)
	}
	flags := options.NewKubeletFlags()
	flags.HostnameOverride, flags.RootDirectory, flags.CertDirectory = m.name, filepath.Join(m.dir, "root"), filepath.Join(m.dir, "pki")
	if m.external {
		flags.CloudProvider = "external"
	}
	images := fakecri.NewFakeRemoteRuntime().ImageService
	kubemark.NewHollowKubelet(flags, config, client, client, &fakecadvisor.Fake{NodeName: m.name}, images, containers, cm.NewStubContainerManager()).Run(ctx)
	return errors.New("the kubelet has stopped")
}

// client has the Node's identity, so that the Node authorizer and NodeRestriction apply.
func (m machine) client() (*kubernetes.Clientset, error) {
	config, err := clientcmd.BuildConfigFromFlags("", m.kubeconfig)
	if err != nil {
		return nil, err
	}
	config.Impersonate = rest.ImpersonationConfig{UserName: "system:node:" + m.name, Groups: []string{"system:nodes", "system:authenticated"}}
	config.QPS = -1
	return kubernetes.NewForConfig(config)
}

// configuration turns off all that would touch the host.
func (m machine) configuration() (*kubeletconfig.KubeletConfiguration, error) {
	config, err := options.NewKubeletConfiguration()
	if err != nil {
		return nil, err
	}
	config.EnableServer, config.ReadOnlyPort, config.HealthzPort, config.Address = false, 0, 0, "127.0.0.1"
	config.MakeIPTablesUtilChains, config.CgroupsPerQOS, config.EnforceNodeAllocatable = false, false, nil
	config.HairpinMode, config.ResolverConfig = kubeletconfig.HairpinNone, ""
	config.ContainerRuntimeEndpoint, config.ImageServiceEndpoint = m.endpoint(), m.endpoint()
	config.PodLogsDir, config.VolumePluginDir = filepath.Join(m.dir, "logs"), filepath.Join(m.dir, "volume-plugins")
	config.EnableControllerAttachDetach, config.EvictionHard = false, nil
	config.ProviderID = m.providerID
	if m.taint != "" {
		config.RegisterWithTaints = []v1.Taint{{Key: m.taint, Effect: v1.TaintEffectNoSchedule}}
	}
	return config, os.MkdirAll(config.PodLogsDir, 0o700)
}
