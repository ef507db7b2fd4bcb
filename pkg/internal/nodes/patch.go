package nodes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
)

// FieldManager names the product in managedFields and as the source of Events.
const FieldManager = "aws-node-labeler"

const acceptMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + runtime.ContentTypeJSON

// Patch turns node into next, or fails with a conflict if node is out of date.
// Unlike an update, it keeps the fields that this client does not know.
func Patch(ctx context.Context, client kubernetes.Interface, node, next *v1.Node) error {
	_, err := PatchIf(ctx, client, node, next, SameVersion)
	return err
}

// PatchIf is Patch with a choice of Guard. It returns the Node's new resource version.
func PatchIf(ctx context.Context, client kubernetes.Interface, node, next *v1.Node, guard Guard) (string, error) {
	patch, err := mergePatch(node, next, guard)
	if err != nil {
		return "", fmt.Errorf("encoding the patch for Node %s: %w", node.Name, err)
	}
	// The typed client would fetch and decode the whole Node, images and all, just for its version.
	var patched metav1.PartialObjectMetadata
	err = client.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(node.Name).
		VersionedParams(&metav1.PatchOptions{FieldManager: FieldManager}, scheme.ParameterCodec).
		SetHeader("Accept", acceptMetadata).Body(patch).Do(ctx).Into(&patched)
	// To the API server, a patch with another Node's UID is an attempt to change it.
	if cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); ok && cause.Field == "metadata.uid" {
		err = apierrors.NewConflict(v1.Resource("nodes"), node.Name, err)
	}
	if err != nil {
		return "", fmt.Errorf("patching Node %s: %w", node.Name, err)
	}
	return patched.ResourceVersion, nil
}

// Guard says what must still be true of a Node for a patch to apply.
type Guard int

const (
	// SameVersion fails the patch if the Node has changed in any way.
	SameVersion Guard = iota
	// SameNode fails the patch only if the Node was replaced. A patch that changes taints
	// still gets SameVersion, because it replaces the whole list and could undo another
	// writer's edit.
	SameNode
)

// mergePatch returns the JSON merge patch that turns node into next.
func mergePatch(node, next *v1.Node, guard Guard) ([]byte, error) {
	before, after := patchedFieldsOf(node), patchedFieldsOf(next)
	if guard == SameNode && keys.SameTaints(node, next) {
		after.Metadata.UID = node.UID
	} else {
		after.Metadata.ResourceVersion = node.ResourceVersion
	}
	original, err1 := json.Marshal(before)
	modified, err2 := json.Marshal(after)
	if err := errors.Join(err1, err2); err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(original, modified)
}

// patchedFields is the part of a Node that a patch may name.
type patchedFields struct {
	Metadata struct {
		UID             types.UID         `json:"uid,omitempty"`
		ResourceVersion string            `json:"resourceVersion,omitempty"`
		Labels          map[string]string `json:"labels"`
		Annotations     map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Taints []v1.Taint `json:"taints,omitempty"`
	} `json:"spec"`
}

func patchedFieldsOf(node *v1.Node) (fields patchedFields) {
	// The copy has no nil map, which a patch would take to mean "delete all".
	node = keys.Editable(node)
	fields.Metadata.Labels, fields.Metadata.Annotations, fields.Spec.Taints = node.Labels, node.Annotations, node.Spec.Taints
	return fields
}
