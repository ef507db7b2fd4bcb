package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/aws-node-labeler/aws-node-labeler/tests/harness"
)

// modfile is the output of go mod edit -json.
type modfile struct {
	Go      string
	Require []requirement
}

type requirement struct {
	Path, Version string
	Indirect      bool
}

func readModfile(t *testing.T, path string) (file modfile) {
	out, err := exec.CommandContext(t.Context(), "go", "mod", "edit", "-json", path).Output()
	if err == nil {
		err = json.Unmarshal(out, &file)
	}
	if err != nil {
		t.Fatalf("reading %s: %v", path, err)
	}
	return file
}

func (f modfile) versionOf(module string) string {
	for _, required := range f.Require {
		if required.Path == module {
			return required.Version
		}
	}
	return ""
}

const stockModule = "k8s.io/cloud-provider-aws"

func minorOf(full string) string {
	parsed := version.MustParseGeneric(full)
	return version.MajorMinor(parsed.Major(), parsed.Minor()).String()
}

func newestMinor(t *testing.T) string {
	return minorOf(readModfile(t, filepath.Join(root, "go.mod")).versionOf(stockModule))
}

// olderModfiles returns the path of each by its minor.
func olderModfiles(t *testing.T) map[string]string {
	paths, err := filepath.Glob(filepath.Join(root, "hack/kube/*.mod"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no modfiles (%v)", err)
	}
	byMinor := map[string]string{}
	for _, path := range paths {
		byMinor[strings.TrimSuffix(filepath.Base(path), ".mod")] = path
	}
	return byMinor
}

func TestModfilesAreInStep(t *testing.T) {
	t.Parallel()
	newest := readModfile(t, filepath.Join(root, "go.mod"))
	for minor, path := range olderModfiles(t) {
		file := readModfile(t, path)
		release := file.versionOf("k8s.io/api")
		if file.Go != newest.Go {
			t.Errorf("%s is for Go %s, and go.mod for %s", path, file.Go, newest.Go)
		}
		if stock := file.versionOf(stockModule); minorOf(stock) != minor || minorOf(release) != "0"+minor[1:] {
			t.Errorf("%s has %s %s and k8s.io/api %s", path, stockModule, stock, release)
		}
		for _, want := range newest.Require {
			got := file.versionOf(want.Path)
			switch {
			case strings.HasPrefix(want.Path, "k8s.io/") && want.Version == newest.versionOf("k8s.io/api"):
				want.Version = release
			case want.Path == stockModule || want.Indirect:
				continue
			}
			// An older minor may do without a module that only the newest one's libraries need.
			if got != want.Version && (got != "" || !want.Indirect) {
				t.Errorf("%s has %s %s; run: go get -modfile=%[1]s %[2]s@%[4]s", path, want.Path, got, want.Version)
			}
		}
	}
}

// chartImage is an entry of the chart's files/images.yaml.
type chartImage struct {
	Kubernetes, Suffix string
}

func chartImages(t *testing.T) []chartImage {
	var listed struct{ Images []chartImage }
	text, err := os.ReadFile(filepath.Join(root, harness.Chart, "files/images.yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, &listed)
	}
	if err != nil {
		t.Fatal(err)
	}
	return listed.Images
}

func builtMinor(t *testing.T) string {
	_, minor, _ := strings.Cut(strings.TrimSpace(run(t, nil, "", managerBinary, "--version").ok(t)), "for Kubernetes ")
	return minor
}

func TestChartAndNightlyRunListEveryMinor(t *testing.T) {
	t.Parallel()
	want := []chartImage{{newestMinor(t), ""}}
	for minor := range olderModfiles(t) {
		want = append(want, chartImage{minor, "-k8s" + minor})
	}
	slices.SortFunc(want, func(a, b chartImage) int { return strings.Compare(a.Kubernetes, b.Kubernetes) })

	if listed := chartImages(t); !slices.Equal(listed, want) {
		t.Errorf("the chart lists %v, want %v", listed, want)
	}

	nightly, err := os.ReadFile(filepath.Join(root, ".github/workflows/nightly.yaml"))
	for _, image := range want {
		if !strings.Contains(string(nightly), `"`+image.Kubernetes+`"`) {
			t.Errorf("the nightly workflow leaves out %s (%v)", image.Kubernetes, err)
		}
	}
}

func TestChartTakesTheImageForTheClustersVersion(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("0", 64)
	for _, test := range []struct{ cluster, values, image, warning string }{
		{cluster: "1.34.0", image: `:v[\d.]+-k8s1\.34`},
		{cluster: "v1.35.4-eks-113cf36", image: `:v[\d.]+-k8s1\.35`},
		{cluster: "v1.36.0-rc.1+rke2r1", image: `:v[\d.]+-k8s1\.36`},
		{cluster: "1.34+", image: `:v[\d.]+-k8s1\.34`},
		{cluster: "1.37", image: `:v[\d.]+`},
		{cluster: "1.40.0", image: `:v[\d.]+`, warning: `no image for Kubernetes 1.40, so it uses the one for 1.37."`},
		{cluster: "1.34.0", values: "args: [--concurrent-node-status-updates=4]", image: `:v[\d.]+-k8s1\.34`},
		{cluster: "1.34.0", values: "args: null", image: `:v[\d.]+-k8s1\.34`},
		{cluster: "1.32.5", values: "mode: standalone", image: `:v[\d.]+`},
		{cluster: "1.32.5", values: "image: {tag: mine}", image: ":mine"},
		{cluster: "1.32.5", values: "image: {tag: mine, digest: " + digest + "}", image: "@" + digest},
	} {
		manifests := render(t, test.values, "--kube-version="+test.cluster)
		// The preflight must check the build that will run.
		images := regexp.MustCompile(`(?m)^ +image: "localhost/aws-node-labeler` + test.image + `"$`)
		if got := len(images.FindAllString(manifests, -1)); got != 2 {
			t.Errorf("%+v: %d of 2 containers have the image; the pod has %s", test, got, podTemplate(t, manifests).Spec.Containers[0].Image)
		}
		if strings.Contains(manifests, "image-warning") != (test.warning != "") || !strings.Contains(manifests, test.warning) {
			t.Errorf("%+v: the warning differs in:\n%s", test, manifests)
		}
	}
}

func TestChartRefusesAnImageThatIsNewerThanTheAPIServer(t *testing.T) {
	t.Parallel()
	contains(t, helm(t, os.DevNull, "", "template", "--kube-version=1.32.5").stderr, "Kubernetes 1.32", "oldest image is for 1.34", "mode: standalone", "image.tag")
}

func TestOnlyAnInProcessBuildWarnsOfAnOlderAPIServer(t *testing.T) {
	built := builtMinor(t)
	for mode, flags := range map[string][]string{"in-process": harness.InProcessFlags(), "standalone": harness.StandaloneFlags()} {
		t.Run(mode, func(t *testing.T) {
			e := newEnv(t)
			server, err := e.cluster.Client.Discovery().ServerVersion()
			e.must(err)
			want := 0
			if mode == "in-process" && version.MustParseGeneric(built).GreaterThan(version.MustParseGeneric(minorOf(server.GitVersion))) {
				want = 1
			}
			m := e.start(managerBinary, flags...)
			shown := e.waitStatus(0, mode+", version", "Nothing needs a person")
			if strings.Count(m.Log(), "may not be newer") != want || strings.Count(shown, "Version skew:") != want {
				t.Errorf("built for %s, on %s: want %d warnings in the log and in:\n%s", built, server.GitVersion, want, shown)
			}
		})
	}
}

func TestUnknownMinorNamesThoseThatExist(t *testing.T) {
	t.Parallel()
	out, err := exec.CommandContext(t.Context(), "make", "--directory", root, "--dry-run", "build", "KUBE=1.31").CombinedOutput()
	if err == nil {
		t.Error("make accepts KUBE=1.31")
	}
	contains(t, string(out), "no build for Kubernetes 1.31", "1.34 1.35 1.36 1.37")
}
