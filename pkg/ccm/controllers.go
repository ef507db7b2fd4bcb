package ccm

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	cloudprovider "k8s.io/cloud-provider"
	"k8s.io/cloud-provider/app"
	"k8s.io/cloud-provider/app/config"
	"k8s.io/cloud-provider/names"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/controller-manager/controller"
	"k8s.io/klog/v2"
)

// serviceAccount is that of the stock node controller, which can already write Nodes and
// Events. With --use-service-account-credentials, an account of our own would have no
// rights until the operator added some.
const serviceAccount = "node-controller"

// runner is one of our controllers.
type runner interface {
	Run(ctx context.Context, client kubernetes.Interface)
}

// register adds our controllers, and hooks the stock cloud node controller.
func (m *manager) register(controllers map[string]app.ControllerInitFuncConstructor) {
	controllers[labelerName] = m.constructor(labelerName, func() runner { return m.labeler })
	controllers[taggerName] = m.constructor(taggerName, func() runner { return m.tagger })

	cloudNode := controllers[names.CloudNodeController]
	construct := cloudNode.Constructor
	cloudNode.Constructor = func(init app.ControllerInitContext, c *config.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
		if m.labeler == nil {
			return construct(init, c, cloud)
		}
		hooked := *c.Config
		hooked.ClientBuilder = hookedBuilder{ControllerClientBuilder: c.ClientBuilder, hook: m.labeler.Hook}
		// Complete would otherwise add the loopback user a second time.
		hooked.LoopbackClientConfig = nil
		return construct(init, hooked.Complete(), cloud)
	}
	controllers[names.CloudNodeController] = cloudNode
}

// constructor starts a controller once this replica leads. The framework starts
// the informers after that.
func (m *manager) constructor(name string, built func() runner) app.ControllerInitFuncConstructor {
	construct := func(_ app.ControllerInitContext, c *config.CompletedConfig, _ cloudprovider.Interface) app.InitFunc {
		return func(ctx context.Context, _ genericapp.ControllerContext) (controller.Interface, bool, error) {
			client, err := newClient(c.ClientBuilder, name)
			if err != nil {
				return nil, false, err
			}
			// Events get a client of their own, so as not to use up the Nodes' QPS.
			events, err := newClient(c.ClientBuilder, name)
			if err != nil {
				return nil, false, err
			}
			m.leading.Do(func() {
				m.term.run(ctx, func(ctx context.Context) {
					m.status.Release.Leader = m.term.identity(ctx)
					m.status.Run(ctx)
				})
				m.term.run(ctx, func(ctx context.Context) { m.sender.Run(ctx, events.CoreV1()) })
				m.term.run(ctx, m.store.Resync)
			})
			m.term.run(klog.NewContext(ctx, klog.FromContext(ctx).WithName(name)), func(ctx context.Context) { built().Run(ctx, client) })
			return nil, true, nil
		}
	}
	return app.ControllerInitFuncConstructor{InitContext: app.ControllerInitContext{ClientName: serviceAccount}, Constructor: construct}
}

func newClient(builder cloudprovider.ControllerClientBuilder, name string) (kubernetes.Interface, error) {
	restConfig, err := builder.Config(serviceAccount)
	if err != nil {
		return nil, fmt.Errorf("getting credentials for the %s controller: %w", name, err)
	}
	client, err := kubernetes.NewForConfig(rest.AddUserAgent(restConfig, name))
	if err != nil {
		return nil, fmt.Errorf("building the client of the %s controller: %w", name, err)
	}
	return client, nil
}

// hookedBuilder passes each client through hook.
type hookedBuilder struct {
	cloudprovider.ControllerClientBuilder
	hook func(kubernetes.Interface) kubernetes.Interface
}

func (b hookedBuilder) Client(name string) (kubernetes.Interface, error) {
	client, err := b.ControllerClientBuilder.Client(name)
	if err != nil {
		return nil, err
	}
	return b.hook(client), nil
}

func (b hookedBuilder) ClientOrDie(name string) kubernetes.Interface {
	return b.hook(b.ControllerClientBuilder.ClientOrDie(name))
}
