package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// access uses the credentials of docker login.
func access(ctx context.Context) []remote.Option {
	return []remote.Option{remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
}

// tagOf is strict, since a registry with no host would otherwise mean Docker Hub.
func (r release) tagOf(repository, tag string) (name.Tag, error) {
	parsed, err := name.NewTag(strings.TrimSuffix(r.registry, "/")+"/"+repository+":"+tag, name.StrictValidation)
	if err != nil || strings.Contains(r.registry, "://") {
		return name.Tag{}, fmt.Errorf("REGISTRY is %q; write it like registry.example.com/platform", r.registry)
	}
	return parsed, nil
}

// isPublished says whether the tag exists, and fails if it holds other content.
func isPublished(ctx context.Context, tag name.Tag, content remote.Taggable) (bool, error) {
	want, err := content.RawManifest()
	if err != nil {
		return false, err
	}
	found, err := remote.Get(tag, access(ctx)...)
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode == http.StatusNotFound {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("looking for %s: %w", tag, err)
	}
	if !bytes.Equal(found.Manifest, want) {
		return false, fmt.Errorf("%s exists with other content, and is left as it is; "+
			"choose a new VERSION, or use a git checkout of the commit, and the Go release, KUBE and PLATFORMS, that it was made with", tag)
	}
	return true, nil
}

// putTag never writes to a tag that exists.
func putTag(ctx context.Context, tag name.Tag, content remote.Taggable) error {
	published, err := isPublished(ctx, tag, content)
	if err != nil || published {
		return err
	}
	return remote.Tag(tag, content, access(ctx)...)
}
