package nodes

import (
	"context"
	"fmt"

	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/plan"
)

// FieldManager names the product in managedFields and as the source of Events.
const FieldManager = "aws-node-labeler"

const acceptMetadata = runtime.ContentTypeProtobuf + ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1," + runtime.ContentTypeJSON

// Patch turns node into next, or fails with a conflict if node is out of date.
// Unlike an update, it keeps the fields that this client does not know.
func Patch(ctx context.Context, client kubernetes.Interface, node, next *v1.Node) error {
	patch, err := plan.MergePatch(node, next, plan.SameVersion)
	if err != nil {
		return fmt.Errorf("encoding the patch for Node %s: %w", node.Name, err)
	}
	// The typed client would fetch and decode the whole Node, images and all,
	// just for it to be dropped.
	err = client.CoreV1().RESTClient().Patch(types.MergePatchType).Resource("nodes").Name(node.Name).
		VersionedParams(&metav1.PatchOptions{FieldManager: FieldManager}, scheme.ParameterCodec).
		SetHeader("Accept", acceptMetadata).Body(patch).Do(ctx).Error()
	if err != nil {
		return fmt.Errorf("patching Node %s: %w", node.Name, err)
	}
	return nil
}

// PatchAnyVersion is Patch with the guard plan.SameNode. It returns the Node's new
// resource version.
func PatchAnyVersion(ctx context.Context, client kubernetes.Interface, node, next *v1.Node) (string, error) {
	patch, err := plan.MergePatch(node, next, plan.SameNode)
	if err != nil {
		return "", fmt.Errorf("encoding the patch for Node %s: %w", node.Name, err)
	}
	patched, err := client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: FieldManager})
	// To the API server, a patch with another Node's UID is an attempt to change it.
	if cause, ok := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid); ok && cause.Field == "metadata.uid" {
		err = apierrors.NewConflict(v1.Resource("nodes"), node.Name, err)
	}
	if err != nil {
		return "", fmt.Errorf("patching Node %s: %w", node.Name, err)
	}
	return patched.ResourceVersion, nil
}
