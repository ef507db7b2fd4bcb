package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"sigs.k8s.io/yaml"
)

const (
	chartPath  = "charts/" + product
	imagesFile = "files/images.yaml"

	metadataType = "application/vnd.cncf.helm.config.v1+json"
	archiveType  = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
)

var repositoryLine = regexp.MustCompile(`(?m)^  repository: .*`)

// imageList is the chart's list of images.
type imageList struct {
	Images []listing `json:"images"`
}

type listing struct {
	Kubernetes string `json:"kubernetes"`
	Suffix     string `json:"suffix"`
	// Only a published chart has these two.
	Repository string `json:"repository"`
	Digest     string `json:"digest"`
}

func (r release) readListings() ([]listing, error) {
	var list imageList
	text, err := os.ReadFile(filepath.Join(r.source, chartPath, imagesFile))
	if err == nil {
		err = yaml.UnmarshalStrict(text, &list)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the chart's list of images: %w", err)
	}
	return list.Images, nil
}

// chart is a packaged chart, in the form that `helm push` gives it. That command is not used,
// because it has a login of its own, and tags the chart before it can be signed.
type chart struct {
	tag name.Tag
	// metadata is Chart.yaml as JSON.
	metadata, archive v1.Layer
}

// packageChart packs a copy of the chart that pins the images.
func (r release) packageChart(ctx context.Context, images []image, work string) (chart, error) {
	version := strings.TrimPrefix(r.version, "v")
	tag, err := r.tagOf(chartPath, version)
	if err != nil {
		return chart{}, err
	}
	dir := filepath.Join(work, "chart")
	if err := r.copyChart(images, dir); err != nil {
		return chart{}, fmt.Errorf("copying the chart: %w", err)
	}
	if _, err := run(ctx, "helm", "package", dir, "--version="+version, "--app-version="+r.version, "--destination="+work); err != nil {
		return chart{}, err
	}
	path := filepath.Join(work, product+"-"+version+".tgz")
	archive, err := os.ReadFile(path)
	if err != nil {
		return chart{}, err
	}
	metadata, err := run(ctx, "helm", "show", "chart", path)
	if err != nil {
		return chart{}, err
	}
	metadata, err = yaml.YAMLToJSON(metadata)
	return chart{tag: tag, metadata: static.NewLayer(metadata, metadataType), archive: static.NewLayer(archive, archiveType)}, err
}

func (r release) copyChart(images []image, dir string) error {
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(r.source, chartPath))); err != nil {
		return err
	}
	var list imageList
	for _, image := range images {
		list.Images = append(list.Images, image.listing)
	}
	pinned, err := yaml.Marshal(list)
	if err != nil {
		return err
	}
	values, err := os.ReadFile(filepath.Join(dir, "values.yaml"))
	if err != nil {
		return err
	}
	values = repositoryLine.ReplaceAllLiteral(values, []byte("  repository: "+images[0].Repository))
	for file, content := range map[string][]byte{imagesFile: pinned, "values.yaml": values} {
		if err := os.WriteFile(filepath.Join(dir, file), content, 0o644); err != nil {
			return err
		}
	}
	// Helm puts each file's time into the archive.
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chtimes(path, r.time, r.time)
	})
}

// RawManifest lets the registry's client store and tag the chart.
func (c chart) RawManifest() ([]byte, error) {
	metadata, err := partial.Descriptor(c.metadata)
	if err != nil {
		return nil, err
	}
	archive, err := partial.Descriptor(c.archive)
	if err != nil {
		return nil, err
	}
	return json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: *metadata, Layers: []v1.Descriptor{*archive}})
}

// MediaType is that of the manifest.
func (chart) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
