package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// Settings is a whole configuration as data, which the status carries from the
// controller to the plugin.
type Settings struct {
	// Flags has the entries of each flag that is not at its default.
	Flags map[string][]string `json:"flags,omitempty"`
	// PolicyFile has the bytes of the policy file, which need not be UTF-8.
	PolicyFile []byte `json:"policyFile,omitempty"`
}

// ClusterID returns the ID that the controller goes by, wherever it has found that.
func (s Settings) ClusterID() string {
	return strings.Join(s.Flags[policy.FlagClusterID], "")
}

// IsFlag reports whether a flag is part of the configuration.
func IsFlag(name string) bool {
	return NewOptions(nil).flags().Lookup(name) != nil
}

// FlagNames lists those flags.
func FlagNames() (names []string) {
	NewOptions(nil).flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

// flags returns the flags, bound to o.
func (o *Options) flags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddLabelerFlags(flags)
	o.AddTaggerFlags(flags)
	return flags
}

// Settings returns what Load has read.
func (o *Options) Settings() Settings {
	settings, defaults := Settings{Flags: map[string][]string{}}, NewOptions(nil).flags()
	o.flags().VisitAll(func(flag *pflag.Flag) {
		if flag.Name == policy.FlagConfig || flag.Value.String() == defaults.Lookup(flag.Name).Value.String() {
			return
		}
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			settings.Flags[flag.Name] = list.GetSlice()
		} else {
			settings.Flags[flag.Name] = []string{flag.Value.String()}
		}
	})
	if o.file != nil {
		settings.PolicyFile = o.file.data
	}
	return settings
}

// Take replaces the defaults with the settings.
func (o *Options) Take(settings Settings) error {
	flags := o.flags()
	for _, name := range slices.Sorted(maps.Keys(settings.Flags)) {
		flag := flags.Lookup(name)
		if flag == nil {
			return fmt.Errorf("the controller has the flag --%s, which this plugin does not know; use the plugin of the controller's release", name)
		}
		var err error
		if list, ok := flag.Value.(pflag.SliceValue); ok {
			err = list.Replace(settings.Flags[name])
		} else {
			err = flag.Value.Set(strings.Join(settings.Flags[name], ""))
		}
		if err != nil {
			return fmt.Errorf("--%s: %w", name, err)
		}
	}
	// The status must not make the plugin read a file of the user's.
	if o.ConfigFile = ""; len(settings.PolicyFile) > 0 {
		o.file = &source{name: "the controller's policy file", data: settings.PolicyFile}
	}
	return nil
}
