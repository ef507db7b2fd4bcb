package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRelease returns a signed release of builds such as 1.34/linux/amd64. The test's own
// binary stands in for each, since the real ones take minutes to build.
func newRelease(t *testing.T, registry *testRegistry, builds ...string) release {
	home := t.TempDir()
	// The proxy keeps the tools from reaching anything but 127.0.0.1.
	for variable, value := range map[string]string{
		"HOME": home, "XDG_CONFIG_HOME": home, "XDG_CACHE_HOME": home, "XDG_RUNTIME_DIR": home, "DOCKER_CONFIG": home,
		"KUBECONFIG": os.DevNull, "HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "", "COSIGN_PASSWORD": "test",
	} {
		t.Setenv(variable, value)
	}
	must(run(t.Context(), "cosign", "generate-key-pair", "--output-key-prefix="+home+"/cosign"))
	r := release{
		source: "../..", binaries: t.TempDir(), registry: registry.host + "/team", key: home + "/cosign.key",
		version: "v1.2.3", commit: "0123abc", time: time.Unix(1_700_000_000, 0).UTC(),
	}
	for _, build := range builds {
		putBinary(t, r, build, build)
	}
	return r
}

func putBinary(t *testing.T, r release, build, mark string) {
	check(t, os.MkdirAll(filepath.Join(r.binaries, build), 0o755))
	check(t, os.WriteFile(filepath.Join(r.binaries, build, command), append(must(os.ReadFile(os.Args[0])), mark...), 0o700))
}

func verify(t *testing.T, r release, reference string) {
	t.Helper()
	_, err := run(t.Context(), "cosign", "verify", "--key="+strings.TrimSuffix(r.key, ".key")+".pub", "--insecure-ignore-tlog", reference)
	check(t, err)
}

// renderedImage returns the image of the published chart's pod.
func renderedImage(t *testing.T, r release, args ...string) string {
	manifests := must(run(t.Context(), "helm", append([]string{
		"template", "oci://" + r.registry + "/" + chartPath, "--version=1.2.3", "--plain-http", "--no-hooks", "--set=mode=in-process",
	}, args...)...))
	return string(regexp.MustCompile(`image: "(.*)"`).FindSubmatch(manifests)[1])
}

func TestPublishedChartPinsASignedImageForEachMinor(t *testing.T) {
	registry := newRegistry(t, true)
	r := newRelease(t, registry, "1.34/linux/amd64", "1.34/linux/arm64", "1.36/linux/amd64", "1.37/linux/amd64")
	check(t, r.publish(t.Context(), io.Discard))

	want := []string{
		"team/aws-node-labeler:v1.2.3", "team/aws-node-labeler:v1.2.3-k8s1.34", "team/aws-node-labeler:v1.2.3-k8s1.36",
		"team/charts/aws-node-labeler:1.2.3",
	}
	if tags, _ := registry.state(); !slices.Equal(tags, want) {
		t.Errorf("got the tags %v, want %v", tags, want)
	}
	verify(t, r, r.registry+"/"+chartPath+":1.2.3")
	for cluster, suffix := range map[string]string{"1.34": "-k8s1.34", "1.35": "-k8s1.34", "1.36": "-k8s1.36", "1.37": ""} {
		tag := must(r.tagOf(product, r.version+suffix))
		want := fmt.Sprintf("%s@%s", tag, must(remote.Head(tag)).Digest)
		if got := renderedImage(t, r, "--kube-version="+cluster); got != want {
			t.Errorf("on %s: got %s, want %s", cluster, got, want)
		}
		verify(t, r, want)
	}
	if got := renderedImage(t, r, "--kube-version=1.34", "--set=image.repository=example.com/own"); got != "example.com/own:v1.2.3-k8s1.34" {
		t.Errorf("with a repository of the user's own: got %s", got)
	}

	tag := must(r.tagOf(product, r.version+"-k8s1.34"))
	for _, arch := range []string{"amd64", "arm64"} {
		image := must(remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: arch})))
		if config := must(image.ConfigFile()); config.Architecture != arch || config.Config.Entrypoint[0] != "/bin/aws-cloud-controller-manager" {
			t.Errorf("for %s: got %+v", arch, config)
		}
		sbom := tag.Digest(must(findSBOMs(t.Context(), tag.Digest(must(image.Digest()).String())))[0].Digest.String())
		verify(t, r, sbom.Name())
		if document := readLayer(sbom); !strings.Contains(document, `"spdxVersion"`) || !strings.Contains(document, "pkg:golang/stdlib") {
			t.Errorf("for %s: got the SBOM %s", arch, document)
		}
	}
}

func readLayer(artifact name.Digest) string {
	layer := must(must(must(remote.Image(artifact)).Layers())[0].Compressed())
	defer layer.Close()
	return string(must(io.ReadAll(layer)))
}

func TestRunningAgainFinishesAFailedRelease(t *testing.T) {
	// Without the referrers API, each SBOM and signature needs a tag too.
	for hasReferrers, tags := range map[bool]int{true: 2, false: 6} {
		registry := newRegistry(t, hasReferrers)
		r := newRelease(t, registry, "1.37/linux/amd64")
		for attempt := 1; attempt <= tags; attempt++ {
			registry.allowOneTag()
			if err := r.publish(t.Context(), io.Discard); (err == nil) != (attempt == tags) {
				t.Fatalf("referrers %t, attempt %d of %d: got %v", hasReferrers, attempt, tags, err)
			}
			// Whatever has a version's tag must already be signed.
			written, _ := registry.state()
			for _, tag := range written {
				if strings.HasSuffix(tag, "1.2.3") {
					verify(t, r, registry.host+"/"+tag)
				}
			}
		}
		verify(t, r, renderedImage(t, r, "--kube-version=1.37"))

		_, before := registry.state()
		check(t, r.publish(t.Context(), io.Discard))
		if _, after := registry.state(); after != before {
			t.Errorf("referrers %t: a run with nothing left to do wrote %d manifests", hasReferrers, after-before)
		}
	}
}

func TestInterruptStopsTheBuildAndLeavesNoFiles(t *testing.T) {
	r := newRelease(t, newRegistry(t, true), "1.37/linux/amd64")
	r.key = ""
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	interrupt := errors.New("interrupted")
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(interrupt)

	if err := r.publish(ctx, io.Discard); !errors.Is(err, interrupt) {
		t.Errorf("got %v, want %v", err, interrupt)
	}
	if left := must(os.ReadDir(temporary)); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestSameSourceGivesTheSameDigests(t *testing.T) {
	registry := newRegistry(t, true)
	var digests []string
	for _, zone := range []string{"UTC", "Asia/Tokyo"} {
		t.Setenv("TZ", zone)
		registry.empty()
		r := newRelease(t, registry, "1.34/linux/amd64", "1.37/linux/amd64")
		r.key, r.source = "", t.TempDir()
		check(t, os.CopyFS(filepath.Join(r.source, chartPath), os.DirFS("../../"+chartPath)))
		check(t, os.WriteFile(filepath.Join(r.source, "LICENSE"), []byte("text"), 0o600))
		check(t, r.publish(t.Context(), io.Discard))
		tag := must(r.tagOf(product, r.version))
		sboms := must(findSBOMs(t.Context(), tag.Digest(must(must(remote.Image(tag)).Digest()).String())))
		digests = append(digests, fmt.Sprint(must(remote.Head(must(r.tagOf(chartPath, "1.2.3")))).Digest, sboms[0].Digest))
	}
	// The chart holds the digests of the images.
	if digests[0] != digests[1] {
		t.Errorf("got %v", digests)
	}
}

func TestMistakeIsRefusedBeforeAnythingIsPushed(t *testing.T) {
	registry := newRegistry(t, true)
	check(t, newRelease(t, registry, "1.37/linux/amd64").publish(t.Context(), io.Discard))
	_, before := registry.state()

	for want, mistake := range map[string]func(*release){
		"aws-node-labeler:v1.2.3 exists with other content": func(r *release) {
			putBinary(t, *r, "1.34/linux/amd64", "new")
			putBinary(t, *r, "1.37/linux/amd64", "changed")
		},
		"charts/aws-node-labeler:1.2.3 exists with other content": func(r *release) { putBinary(t, *r, "1.34/linux/amd64", "new") },

		"opening the key":             func(r *release) { r.version, r.key = "v2.0.0", r.key+".missing" },
		`VERSION is "v1.0"`:           func(r *release) { r.version = "v1.0" },
		`VERSION is "v1.0.0-rc.01"`:   func(r *release) { r.version = "v1.0.0-rc.01" },
		`VERSION is "v1.0.0+own"`:     func(r *release) { r.version = "v1.0.0+own" },
		`REGISTRY is "platform"`:      func(r *release) { r.registry = "platform" },
		`REGISTRY is "oci://`:         func(r *release) { r.registry = "oci://" + r.registry },
		"cannot push to 127.0.0.1:1/": func(r *release) { r.registry = "127.0.0.1:1" },
	} {
		r := newRelease(t, registry, "1.37/linux/amd64")
		mistake(&r)
		err := r.check(t.Context())
		if err == nil {
			err = r.publish(t.Context(), io.Discard)
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if _, after := registry.state(); after != before {
			t.Fatalf("%s: %d manifests were pushed", want, after-before)
		}
	}
}
