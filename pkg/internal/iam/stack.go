package iam

import (
	"bytes"
	_ "embed" // For go:embed.
	"encoding/json"
	"text/template"
)

//go:embed stack.json.tmpl
var stackTemplate string

// Stack is a role for the labeler's pods, which they get through EKS Pod Identity. It leaves the role's
// name to CloudFormation, which makes that unique.
type Stack struct {
	Policy                             Policy
	Cluster, Namespace, ServiceAccount string
}

// Template returns the Stack for CloudFormation.
func (s Stack) Template() (json.RawMessage, error) {
	asJSON := func(value any) (string, error) {
		text, err := json.Marshal(value)
		return string(text), err
	}
	parsed, err := template.New("stack").Funcs(template.FuncMap{"json": asJSON}).Parse(stackTemplate)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	err = parsed.Execute(&text, s)
	return text.Bytes(), err
}
