package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// pages returns the text of each Markdown file, by its path in the repository.
func pages(t *testing.T) map[string]string {
	all := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "docs/*/*.md"} {
		paths, err := fs.Glob(os.DirFS(root), pattern)
		if err != nil || len(paths) == 0 {
			t.Fatalf("found no %s (%v)", pattern, err)
		}
		for _, path := range paths {
			text, err := os.ReadFile(filepath.Join(root, path))
			if err != nil {
				t.Fatal(err)
			}
			all[path] = string(text)
		}
	}
	return all
}

var (
	codeBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	link      = regexp.MustCompile(`]\(([^)#]*)#?([^)]*)\)`)
	heading   = regexp.MustCompile(`(?m)^#+ (.*)$`)
)

// anchorsOf returns those that GitHub gives a page's headings.
func anchorsOf(page string) (anchors []string) {
	for _, match := range heading.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		words := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(match[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	all := pages(t)
	for path, page := range all {
		for _, match := range link.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
			target, anchor := path, match[2]
			if strings.HasPrefix(match[1], "https://") {
				continue
			}
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(filepath.Join(root, target)); err != nil || anchor != "" && !slices.Contains(anchorsOf(all[target]), anchor) {
				t.Errorf("%s has the broken link %s", path, match[0][1:])
			}
		}
	}
}

func TestCommentsNamePagesThatExist(t *testing.T) {
	t.Parallel()
	all, mention := pages(t), regexp.MustCompile(`docs/[a-z/-]+\.md`)
	for _, dir := range []string{"charts", "deploy", "pkg", "tests"} {
		err := filepath.WalkDir(filepath.Join(root, dir), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(path)
			for _, page := range mention.FindAll(text, -1) {
				if all[string(page)] == "" {
					t.Errorf("%s names %s", path, page)
				}
			}
			return err
		})
		if err != nil {
			t.Error(err)
		}
	}
}

// TestExamplesInTheManualWork takes each for chart values, unless it is a part of a pod.
func TestExamplesInTheManualWork(t *testing.T) {
	t.Parallel()
	found := 0
	for path, page := range pages(t) {
		for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
			if block[1] != "yaml" {
				continue
			}
			found++
			t.Run(path, func(t *testing.T) {
				var part struct {
					Affinity    *v1.Affinity
					Tolerations []v1.Toleration
				}
				if yaml.UnmarshalStrict([]byte(block[2]), &part) == nil {
					return
				}
				if manifests := render(t, block[2]); manifests == render(t, "") {
					t.Errorf("the chart ignores these values:\n%s", block[2])
				}
				if out := run(t, nil, "", pluginBinary, "validate", "--values", writeFile(t, "mode: in-process\nnodeLabeler: {clusterID: demo}"), "--values", writeFile(t, block[2])); out.code != 0 || out.stderr != "" {
					t.Errorf("%s%s", block[2], out.stderr)
				}
			})
		}
	}
	if found == 0 {
		t.Error("found no example")
	}
}
