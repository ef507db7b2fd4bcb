package keys

import (
	"strings"
	"testing"
)

func TestPrefixesMatch(t *testing.T) {
	keys := []string{"example.com/team", "example.com/team-a", "example.com/other", "sub.example.com/team", "example.com.evil.io/x", "example.com", "team", "team-a", "team/x"}
	for entry, want := range map[string]string{
		"example.com":        "example.com/team example.com/team-a example.com/other",
		"example.com/":       "example.com/team example.com/team-a example.com/other",
		"example.com/*":      "example.com/team example.com/team-a example.com/other",
		"example.com/team":   "example.com/team",
		"example.com/team-*": "example.com/team-a",
		"team":               "team",
		"team*":              "team team-a",
		"team/":              "team/x",
	} {
		prefix, err := ParsePrefix(entry)
		if err != nil {
			t.Fatalf("%s: %v", entry, err)
		}
		var got []string
		for _, key := range keys {
			if prefix.Match(key) {
				got = append(got, key)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s matches %v, want %s", entry, got, want)
		}
	}
}

var badPrefixes = map[string]string{
	"*":                                     "bare *",
	"*.example.com":                         "only at the end",
	"example.com*":                          "write example.com/*",
	"Example.com/":                          "lowercase",
	"/team":                                 "lowercase",
	"/*":                                    "lowercase",
	"a/b/c":                                 "a key is",
	"cost center":                           "a key is",
	"node-role.kubernetes.io/control-plane": "only protected",
	"karpenter.sh":                          "only protected",
	"eks.amazonaws.com/node*":               "only protected",
}

func TestBadPrefixesSayWhy(t *testing.T) {
	for entry, want := range badPrefixes {
		if _, err := ParsePrefix(entry); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", entry, err, want)
		}
	}
}

// No entry may reach beyond one domain.
func FuzzPrefix(f *testing.F) {
	for entry := range badPrefixes {
		f.Add(entry, "example.com/x")
	}
	f.Add("example.com", "example.com.evil.io/x")
	f.Add("node-role*", "node-role.kubernetes.io/x")
	f.Add("example.com/team-*", "example.com/team-a")
	f.Fuzz(func(t *testing.T, entry, key string) {
		prefix, err := ParsePrefix(entry)
		if err != nil || !prefix.Match(key) || CheckKey(key) != nil {
			return
		}
		domain, _ := Split(key)
		if !strings.HasPrefix(key, strings.TrimSuffix(entry, "*")) || domain != "" && entry != domain && !strings.HasPrefix(entry, domain+"/") {
			t.Errorf("%q matches %q", entry, key)
		}
	})
}
