package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/aws-node-labeler/aws-node-labeler/tests/fakeaws"
	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// controlVariable tells a second run of this program where the first one listens.
const controlVariable = "DEMO_URL"

var errUsage = errors.New("use one of: demo tag NODE KEY=VALUE..., demo untag NODE KEY..., demo launch [KEY=VALUE...]")

// stayUp serves the commands that change the emulated AWS, until ctx ends.
func (d demo) stayUp(ctx context.Context) error {
	// The Node that the mistake reached may change again without an approval.
	changed, err := d.cluster.Client.CoreV1().Events(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{FieldSelector: "reason=NodeChanged"})
	if err != nil {
		return err
	}
	control := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if done, err := d.execute(r.Context(), r.URL.Query()["arg"]); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			fmt.Fprintln(w, done)
		}
	}))
	defer control.Close()

	heading("Staying up until Ctrl-C. To explore, paste this into another terminal")
	fmt.Printf(`export KUBECONFIG=%s
export PATH=%s:%s:$PATH
export %s=%s %s

# Edit a tag, and see the label follow within a few seconds.
demo tag %[7]s %[8]steam=search
sleep 5; kubectl get nodes --label-columns=%[8]steam

# Launch an instance. Its Node opens with the label and the role.
demo launch %[8]steam=batch node-role.kubernetes.io/batch=
sleep 5; kubectl get nodes --label-columns=%[8]steam

# See why a Node has its labels.
kubectl node-labeler explain %[7]s

# The limit lets one Node in 10 minutes change or lose a label. If an edit of yours does
# not arrive, this shows what waits, and with --confirm lets it through.
kubectl node-labeler approve
`, d.cluster.Kubeconfig, filepath.Dir(d.plugin), d.cluster.Bin, controlVariable, control.URL, strings.Join(fakeaws.Env(d.aws.URL()), " "),
		changed.Items[0].InvolvedObject.Name, ns)
	<-ctx.Done()
	return nil
}

func (d demo) execute(ctx context.Context, args []string) (done string, err error) {
	if len(args) > 0 && args[0] == "launch" {
		instance := d.aws.Launch(fakeaws.Instance{Group: group, Tags: parseTags(args[1:])})
		_, err := d.cluster.Register(ctx, harness.NodeFor(instance, harness.Startup))
		return fmt.Sprintf("Launched %s as the Node %s.", instance.ID, instance.PrivateDNSName), err
	}
	if len(args) < 3 || !slices.Contains([]string{"tag", "untag"}, args[0]) {
		return "", errUsage
	}
	node, err := d.cluster.Client.CoreV1().Nodes().Get(ctx, args[1], metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	id := node.Spec.ProviderID[strings.LastIndex(node.Spec.ProviderID, "/")+1:]
	if args[0] == "tag" {
		d.aws.Tag(id, parseTags(args[2:]))
	} else {
		d.aws.Untag(id, args[2:]...)
	}
	return fmt.Sprintf("Changed the tags of %s.", id), nil
}

func parseTags(args []string) fakeaws.Tags {
	tags := fakeaws.Tags{}
	for _, arg := range args {
		key, value, _ := strings.Cut(arg, "=")
		tags[key] = value
	}
	return tags
}

// sendCommand passes a command to the demo that is staying up.
func sendCommand(ctx context.Context, args []string) error {
	address := os.Getenv(controlVariable)
	if address == "" {
		return fmt.Errorf("%s is not set; run make demo KEEP=1, and paste the lines that it prints", controlVariable)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address+"?"+url.Values{"arg": args}.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return fmt.Errorf("the demo is not running: %w", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return errors.New(strings.TrimSpace(string(answer)))
	}
	fmt.Print(string(answer))
	return err
}
