package main

import (
	"archive/tar"
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const (
	product = "aws-node-labeler"
	command = "aws-cloud-controller-manager"
)

// image is the build for one Kubernetes minor, on every platform.
type image struct {
	listing
	tag   name.Tag
	index v1.ImageIndex
	parts []part
}

// part is the image for one platform.
type part struct {
	v1.Image
	binary string
}

// buildImages returns an image for each minor that the chart lists and that has binaries.
func (r release) buildImages(ctx context.Context) (images []image, err error) {
	listings, err := r.readListings()
	if err != nil {
		return nil, err
	}
	for _, listed := range listings {
		// Compressing a binary takes seconds, so an interrupt should not wait for all of them.
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}
		built, err := r.buildImage(listed)
		if err != nil {
			return nil, err
		}
		if len(built.parts) > 0 {
			images = append(images, built)
		}
	}
	if len(images) == 0 {
		return nil, fmt.Errorf("%s holds no binaries", r.binaries)
	}
	return images, nil
}

func (r release) buildImage(listed listing) (image, error) {
	tag, err := r.tagOf(product, r.version+listed.Suffix)
	if err != nil {
		return image{}, err
	}
	dir := filepath.Join(r.binaries, listed.Kubernetes)
	binaries, err := fs.Glob(os.DirFS(dir), "*/*/"+command)
	if err != nil {
		return image{}, err
	}
	built := image{listing: listed, tag: tag, index: empty.Index}
	for _, path := range binaries {
		folders := strings.Split(path, "/")
		platform := v1.Platform{OS: folders[0], Architecture: folders[1]}
		next, err := r.buildPart(filepath.Join(dir, path), platform)
		if err != nil {
			return image{}, fmt.Errorf("building %s for %s: %w", tag, platform, err)
		}
		built.parts = append(built.parts, next)
		built.index = mutate.AppendManifests(built.index, mutate.IndexAddendum{Add: next.Image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	digest, err := built.index.Digest()
	built.Repository, built.Digest = tag.Repository.Name(), digest.String()
	return built, err
}

// buildPart makes what the Dockerfile makes.
func (r release) buildPart(binary string, platform v1.Platform) (part, error) {
	layer, err := r.buildLayer(binary)
	if err != nil {
		return part{}, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err = mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, Created: v1.Time{Time: r.time}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/bin/" + command},
			Labels:     map[string]string{"org.opencontainers.image.version": r.version, "org.opencontainers.image.revision": r.commit},
		},
	})
	if err != nil {
		return part{}, err
	}
	built, err := mutate.AppendLayers(base, layer)
	return part{Image: built, binary: binary}, err
}

// buildLayer takes only the files' contents from the disk, so that it is the same on every machine.
func (r release) buildLayer(binary string) (v1.Layer, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: "bin/", Typeflag: tar.TypeDir, Mode: 0o755, ModTime: r.time}); err != nil {
		return nil, err
	}
	for _, file := range []struct {
		from, to string
		mode     int64
	}{{binary, "bin/" + command, 0o755}, {filepath.Join(r.source, "LICENSE"), "LICENSE", 0o644}} {
		content, err := os.ReadFile(file.from)
		if err != nil {
			return nil, err
		}
		if err := w.WriteHeader(&tar.Header{Name: file.to, Size: int64(len(content)), Mode: file.mode, ModTime: r.time}); err != nil {
			return nil, err
		}
		if _, err := w.Write(content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
