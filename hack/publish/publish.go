package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/mod/semver"
)

// check finds the mistakes that need no binaries, since those take long to build.
func (r release) check(ctx context.Context) error {
	// The canonical form is what both Helm and an image's tag take.
	if version := "v" + strings.TrimPrefix(r.version, "v"); semver.Canonical(version) != version {
		return fmt.Errorf("VERSION is %q; write it like v1.2.3 or v1.2.3-rc.1", r.version)
	}
	if _, err := publicKeyOf(ctx, r.key); err != nil {
		return err
	}
	for _, repository := range []string{product, chartPath} {
		tag, err := r.tagOf(repository, r.version)
		if err != nil {
			return err
		}
		if err := remote.CheckPushPermission(tag, authn.DefaultKeychain, remote.DefaultTransport); err != nil {
			return fmt.Errorf("cannot push to %s; check the address, your login, and that the repository exists: %w", tag.Repository, err)
		}
	}
	return nil
}

// publish makes everything and checks the registry before it pushes anything. Each step skips
// what is there already, so a second run finishes what a failed one began. The chart goes last,
// so that no chart names an image that is missing.
func (r release) publish(ctx context.Context, out io.Writer) error {
	work, err := os.MkdirTemp("", "publish")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	signer, err := newSigner(ctx, r.key, work)
	if err != nil {
		return err
	}
	images, err := r.buildImages(ctx)
	if err != nil {
		return err
	}
	chart, err := r.packageChart(ctx, images, work)
	if err != nil {
		return err
	}

	for _, image := range images {
		if _, err := isPublished(ctx, image.tag, image.index); err != nil {
			return err
		}
	}
	if _, err := isPublished(ctx, chart.tag, chart); err != nil {
		return err
	}

	for _, image := range images {
		if err := image.push(ctx, signer); err != nil {
			return fmt.Errorf("publishing %s: %w", image.tag, err)
		}
		fmt.Fprintf(out, "Kubernetes %s: %s@%s\n", image.Kubernetes, image.tag, image.Digest)
	}
	pushed, err := chart.push(ctx, signer)
	if err != nil {
		return fmt.Errorf("publishing %s: %w", chart.tag, err)
	}
	fmt.Fprintf(out, "Chart: oci://%s@%s\n", chart.tag, pushed.DigestStr())
	return nil
}

// push gives the image its tag only when its SBOMs and signatures are in place.
func (i image) push(ctx context.Context, signer signer) error {
	pushed := i.tag.Digest(i.Digest)
	if err := remote.WriteIndex(pushed, i.index, access(ctx)...); err != nil {
		return err
	}
	toSign := []name.Digest{pushed}
	for _, part := range i.parts {
		sbom, err := attachSBOM(ctx, i.tag, part)
		if err != nil {
			return fmt.Errorf("attaching the SBOM: %w", err)
		}
		toSign = append(toSign, sbom)
	}
	if err := signer.sign(ctx, toSign...); err != nil {
		return err
	}
	return putTag(ctx, i.tag, i.index)
}

// push gives the chart its tag only when its signature is in place.
func (c chart) push(ctx context.Context, signer signer) (name.Digest, error) {
	for _, blob := range []v1.Layer{c.metadata, c.archive} {
		if err := remote.WriteLayer(c.tag.Repository, blob, access(ctx)...); err != nil {
			return name.Digest{}, err
		}
	}
	digest, err := partial.Digest(c)
	if err != nil {
		return name.Digest{}, err
	}
	pushed := c.tag.Digest(digest.String())
	if err := remote.Push(pushed, c, access(ctx)...); err != nil {
		return name.Digest{}, err
	}
	if err := signer.sign(ctx, pushed); err != nil {
		return name.Digest{}, err
	}
	return pushed, putTag(ctx, c.tag, c)
}
