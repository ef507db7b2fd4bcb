package keys

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Prefix is one entry of an allowed or denied list: a domain, a key, or the
// keys of one domain whose names start alike.
type Prefix struct {
	domain   string
	name     string
	wildcard bool
}

// Prefixes is an allowed or denied list.
type Prefixes []Prefix

// ParsePrefix parses one entry of a prefix list.
func ParsePrefix(entry string) (Prefix, error) {
	text, wildcard := strings.CutSuffix(entry, "*")
	domain, name := Split(text)
	qualified := strings.Contains(text, "/")
	switch {
	case text == "":
		return Prefix{}, errors.New("a bare * would match every key; name a domain or a key")
	case strings.Contains(text, "*"):
		return Prefix{}, errors.New("* may stand only at the end; name each subdomain")
	case !qualified && strings.Contains(text, "."):
		if wildcard {
			return Prefix{}, fmt.Errorf("* cannot extend a domain; write %s/*", text)
		}
		domain, name, qualified = text, "", true
	}

	p := Prefix{domain: domain, name: name, wildcard: wildcard || name == ""}
	if qualified && len(validation.IsDNS1123Subdomain(domain)) > 0 {
		return Prefix{}, fmt.Errorf("%q is not a lowercase domain name", domain)
	}
	// The start of a name may end in a character that a whole name may not.
	if p.wildcard {
		name += "x"
	}
	if qualified {
		name = domain + "/" + name
	}
	if err := CheckKey(name); err != nil {
		return Prefix{}, err
	}
	if IsWithin(domain, protectedDomains...) || !p.wildcard && TierOf(name, "") == Protected {
		return Prefix{}, errors.New("it names only protected keys, which are never set; remove it")
	}
	return p, nil
}

// Match reports whether the entry covers the key.
func (p Prefix) Match(key string) bool {
	domain, name := Split(key)
	if domain != p.domain {
		return false
	}
	return name == p.name || p.wildcard && strings.HasPrefix(name, p.name)
}

// Match reports whether any entry covers the key.
func (ps Prefixes) Match(key string) bool {
	return slices.ContainsFunc(ps, func(p Prefix) bool { return p.Match(key) })
}

// Start returns the key that the entry names. If it covers several keys, that is only their start.
func (p Prefix) Start() (start string, isWholeKey bool) {
	if p.domain == "" {
		return p.name, !p.wildcard
	}
	return p.domain + "/" + p.name, !p.wildcard
}
