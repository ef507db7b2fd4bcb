package labeler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/instances"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/join"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/machine"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/metrics"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// WebhookPath is the route of the Webhook.
const WebhookPath = "/node-labeler"

const (
	// maxReviewSize is the API server's own limit for a request.
	maxReviewSize = 3 << 20
	bodyTimeout   = 2 * time.Second
)

// admissionResult is the value of a metric's label.
type admissionResult string

const (
	admittedLabelled admissionResult = "labelled"
	admittedHeld     admissionResult = "held"
	admittedAsIs     admissionResult = "passed"
	malformed        admissionResult = "malformed"
)

var nodeKind = metav1.GroupVersionKind{Version: "v1", Kind: "Node"}

// Webhook changes a Node as it is created. It never denies one. It needs no informer, so every
// replica serves it.
type Webhook struct {
	Policy  *policy.Policy
	Metrics *metrics.Metrics
	// Holds reports whether to give an EC2 Node the hold.
	Holds func() bool
	// Store is set if a Node is also to get its annotations, and the labels whose keys are not
	// restricted. Without it the webhook reads nothing, and so can tell a caller nothing.
	Store *instances.Store
}

func (h *Webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, node, err := readReview(w, r)
	if err != nil {
		status := http.StatusBadRequest
		if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
			status = http.StatusRequestEntityTooLarge
		}
		h.Metrics.WebhookRequests.WithLabelValues(string(malformed)).Inc()
		http.Error(w, err.Error(), status)
		return
	}

	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	outcome := admittedAsIs
	if node != nil && !h.Policy.DryRun {
		var next *v1.Node
		next, outcome = h.admit(r.Context(), node)
		if keys.Differs(node, next) {
			if response.Patch, err = jsonPatch(next); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
				return
			}
			response.PatchType = new(admissionv1.PatchTypeJSONPatch)
		}
	}
	h.Metrics.WebhookRequests.WithLabelValues(string(outcome)).Inc()

	w.Header().Set("Content-Type", "application/json")
	err = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "AdmissionReview"},
		Response: response,
	})
	if err != nil {
		klog.FromContext(r.Context()).V(2).Info("Could not send the admission response", "err", err)
	}
}

// admit returns the Node as it is to be created.
func (h *Webhook) admit(ctx context.Context, node *v1.Node) (*v1.Node, admissionResult) {
	id, isEC2 := machine.ParseProviderID(node.Spec.ProviderID)
	awaitsProviderID := join.AwaitsProviderID(node)
	if !isEC2 && !awaitsProviderID {
		if h.Store == nil {
			return node, admittedAsIs
		}
		return plan.Edit(node, plan.ForOtherNode(h.Policy, node)), admittedAsIs
	}

	next, outcome := node, admittedAsIs
	if h.Holds() {
		next = join.Hold(h.Policy, node)
	}
	if join.HasHold(h.Policy, next) {
		outcome = admittedHeld
	}
	if h.Store == nil || awaitsProviderID {
		return next, outcome
	}
	snapshot := h.Store.Await(ctx, id, time.Now())
	if snapshot.Current == nil {
		klog.FromContext(ctx).V(2).Info("Admitting Node without its labels", "node", klog.KObj(node), "cause", snapshot.Err)
		return next, outcome
	}
	return plan.AtCreation(h.Policy, next, snapshot.Reads), admittedLabelled
}

// readReview returns no Node for a review of anything but a Node's creation.
func readReview(w http.ResponseWriter, r *http.Request) (*admissionv1.AdmissionRequest, *v1.Node, error) {
	if r.ContentLength > maxReviewSize {
		return nil, nil, &http.MaxBytesError{Limit: maxReviewSize}
	}
	// SetReadDeadline fails only for a writer without a connection, so its errors are ignored.
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(bodyTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxReviewSize))
	if err != nil {
		return nil, nil, fmt.Errorf("reading the request: %w", err)
	}
	_ = control.SetReadDeadline(time.Time{})

	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, nil, fmt.Errorf("the body is not an AdmissionReview: %w", err)
	}
	request := review.Request
	if request == nil || request.UID == "" {
		return nil, nil, errors.New("the body is not an AdmissionReview: it has no request with a uid")
	}
	if request.Kind != nodeKind || request.Operation != admissionv1.Create {
		return request, nil, nil
	}
	var node v1.Node
	if err := json.Unmarshal(request.Object.Raw, &node); err != nil {
		return nil, nil, fmt.Errorf("the request's object is not a Node: %w", err)
	}
	return request, &node, nil
}

// jsonPatch returns a patch that sets all of the Node's labels, annotations and taints. In
// a JSON patch, "add" replaces a field that exists.
func jsonPatch(node *v1.Node) ([]byte, error) {
	labels, err1 := json.Marshal(node.Labels)
	annotations, err2 := json.Marshal(node.Annotations)
	taints, err3 := json.Marshal(append([]v1.Taint{}, node.Spec.Taints...))
	if err := errors.Join(err1, err2, err3); err != nil {
		return nil, fmt.Errorf("encoding the patch: %w", err)
	}
	return fmt.Appendf(nil, `[{"op":"add","path":"/metadata/labels","value":%s},`+
		`{"op":"add","path":"/metadata/annotations","value":%s},`+
		`{"op":"add","path":"/spec/taints","value":%s}]`, labels, annotations, taints), nil
}
