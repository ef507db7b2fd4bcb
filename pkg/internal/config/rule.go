package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/keys"
	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/rules"
)

const (
	maxRuleNameLength = 100
	// maxAnnotationLength leaves room in the 256 KiB that all of a Node's annotations share.
	maxAnnotationLength = 16 << 10
)

// rulesIn yields the rules of a list as they come. It yields those of a map in the order of their
// names, and leaves out any that is null.
func rulesIn(all value) iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		if all.node.Kind != yaml.MappingNode {
			for _, item := range all.items() {
				if !yield("", item) {
					return
				}
			}
			return
		}
		byName := maps.Collect(all.entries())
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if item := byName[name]; item.node.ShortTag() != "!!null" && !yield(name, item) {
				return
			}
		}
	}
}

func (p *draft) addRules(all value, s rules.Scope) {
	pathByName := map[string]string{}
	isMap := all.node.Kind == yaml.MappingNode
	for name, item := range rulesIn(all) {
		// The path of a rule in a map has its name.
		rule := rules.Rule{Path: item.path.String()}
		if isMap && slices.Contains([]string{"name", "match", "labels", "annotations", "taints"}, name) {
			item.check(errors.New("this is a field of a rule; start the rule with a dash, or put it under a name"))
			continue
		}
		_, err := parseRuleName(name)
		item.check(err)
		before := len(*item.doc.found)
		item.fields(map[string]func(value){
			"name": func(v value) {
				if isMap {
					v.check(errors.New("a rule in a map is named by its key; take this field out"))
				} else if rule.Name, _ = parse(v, parseRuleName); rule.Name != "" && pathByName[rule.Name] != "" {
					v.check(fmt.Errorf("%s has this name too", pathByName[rule.Name]))
				}
				pathByName[rule.Name] = rule.Path
			},
			"match":       func(v value) { rule.Match = readMatch(v, s) },
			"labels":      func(v value) { rule.Labels = readLabels(v, s) },
			"annotations": func(v value) { rule.Annotations = readAnnotations(v, s) },
			"taints":      func(v value) { rule.Taints = p.readTaints(v, s) },
		})
		// A stray dash in the YAML splits a rule in two, and the half with the labels would
		// match every Node. Refusing the empty half catches that.
		if len(rule.Labels)+len(rule.Annotations)+len(rule.Taints) == 0 && len(*item.doc.found) == before {
			item.check(errors.New("the rule has neither labels nor taints nor annotations"))
		}
		p.Rules = append(p.Rules, rule)
	}
}

func parseRuleName(text string) (string, error) {
	text = strings.TrimSpace(text)
	switch {
	case len(text) > maxRuleNameLength:
		return "", fmt.Errorf("a name has at most %d bytes", maxRuleNameLength)
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", errors.New("a name is one line, without control characters")
	}
	if i := strings.IndexFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }); i >= 0 {
		return "", fmt.Errorf("a name must not have an invisible character, such as the %U here; some emoji contain one", []rune(text[i:])[0])
	}
	return text, nil
}

func readLabels(labels value, s rules.Scope) []rules.Entry {
	var entries []rules.Entry
	for text, v := range labels.entries() {
		key, err := s.ParseKeyTemplate(text)
		keyOK := v.check(err)
		val, _ := parse(v, s.ParseValueTemplate)
		if entry := (rules.Entry{Path: v.path.String(), Key: key, Value: val}); keyOK && checkEntry(v, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}

func readAnnotations(annotations value, s rules.Scope) []rules.Entry {
	var entries []rules.Entry
	for key, v := range annotations.entries() {
		keyOK := v.check(checkAnnotationKey(key))
		val, _ := parse(v, s.ParseTemplate)
		if len(v.node.Value) > maxAnnotationLength {
			v.check(fmt.Errorf("an annotation has at most %d KiB", maxAnnotationLength>>10))
		}
		if v.warn(val.StrayBar()); keyOK {
			entries = append(entries, rules.Entry{Path: v.path.String(), Key: rules.Literal(key), Value: val})
		}
	}
	return entries
}

func checkAnnotationKey(key string) error {
	switch err := keys.CheckKey(strings.ToLower(key)); {
	case strings.Contains(key, "${"):
		return errors.New("an annotation's key must be literal; ${...} belongs in its value")
	case err != nil:
		return fmt.Errorf("invalid key %q: %w", key, err)
	case keys.IsProtectedAnnotation(key):
		return errors.New("the key is protected: it belongs to the kubelet, kubeadm, CSI or the labeler itself, and is never set")
	}
	return nil
}

func (p *draft) readTaints(taints value, s rules.Scope) []rules.Entry {
	var entries []rules.Entry
	for _, item := range taints.items() {
		taint := rules.Entry{Path: item.path.String()}
		var keyOK bool
		item.fields(map[string]func(value){
			"key":    func(v value) { taint.Key, keyOK = parse(v, s.ParseKeyTemplate) },
			"value":  func(v value) { taint.Value, _ = parse(v, s.ParseValueTemplate) },
			"effect": func(v value) { taint.Effect, _ = parse(v, keys.ParseEffect) },
		}, "key", "effect")
		if !keyOK || !checkEntry(item, taint) {
			continue
		}
		if p.IsForeignTaint(taint.Key.Sample()) {
			item.check(errors.New("the key is a startup or lifecycle taint, which a rule never adds; register the Node with it instead"))
		}
		entries = append(entries, taint)
	}
	return entries
}

// checkEntry refuses a label or taint that is protected whatever the facts are. The
// others are judged for each instance.
func checkEntry(v value, e rules.Entry) bool {
	if keys.TierOf(e.Key.Sample(), e.Value.Sample()) == keys.Protected {
		return v.check(errors.New("the key is protected: it marks the control plane or belongs to another component, and is never set"))
	}
	v.warn(errors.Join(e.Key.StrayBar(), e.Value.StrayBar()))
	key, value := e.Key.WithDefaults(), e.Value.WithDefaults()
	if err := cmp.Or(keys.CheckKey(key), keys.CheckValue(value)); err != nil {
		v.warn(fmt.Errorf("its default gives %q, but %w", key+"="+value, err))
	} else if keys.TierOf(key, value) == keys.Protected {
		v.warn(fmt.Errorf("its default gives %q, which is protected and never set", key+"="+value))
	}
	return true
}
