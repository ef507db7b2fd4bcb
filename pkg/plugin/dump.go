package plugin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/aws-node-labeler/aws-node-labeler/pkg/internal/policy"
)

// dump is what a set of files from the AWS CLI says.
type dump struct {
	instances []ec2types.Instance
	groups    map[string]map[string]string
	types     map[string]*ec2types.InstanceTypeInfo
	zoneIDs   map[string]string
	// truncated is set if a file's last page points to a further one.
	truncated bool
}

// dumpObject has the fields of all the CLI's answers that the plan can use, and
// of their parts, since --query can cut an answer down to any of those.
type dumpObject struct {
	Reservations, Instances, AutoScalingGroups, InstanceTypes, AvailabilityZones []json.RawMessage
	NextToken                                                                    string

	InstanceID, PrivateDNSName, SubnetID, VPCID, ImageID *string
	InstanceType                                         ec2types.InstanceType
	Architecture                                         ec2types.ArchitectureValues
	InstanceLifecycle                                    ec2types.InstanceLifecycleType
	Placement                                            *struct{ AvailabilityZone, AvailabilityZoneID *string }
	State                                                json.RawMessage
	Tags                                                 []struct{ Key, Value string }

	AutoScalingGroupName     string
	InstanceStorageSupported json.RawMessage
	ZoneName, ZoneID         string
}

var errNotADump = errors.New("this is not the output of aws ec2 describe-instances; save that with --output json or yaml")

func newDump() *dump {
	return &dump{groups: map[string]map[string]string{}, types: map[string]*ec2types.InstanceTypeInfo{}, zoneIDs: map[string]string{}}
}

// read adds one file, which may hold several pages.
func (d *dump) read(r io.Reader) error {
	data, err := readText(r)
	if err != nil {
		return err
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return errors.New("it is empty")
	}
	if first := bytes.TrimSpace(data)[0]; first != '{' && first != '[' {
		if data, err = yamlToJSON(data); err != nil {
			return err
		}
	}
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var value json.RawMessage
		err := decoder.Decode(&value)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("line %d: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), err)
		}
		if err != nil {
			return fmt.Errorf("the JSON is cut short: %w", err)
		}
		if err := d.add(value); err != nil {
			return err
		}
	}
}

// readText returns UTF-8. Windows PowerShell's > writes UTF-16.
func readText(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	fallback := unicode.UTF8
	if len(data) > 1 && data[1] == 0 {
		fallback = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(fallback.NewDecoder()), data)
	return data, err
}

func (d *dump) add(value json.RawMessage) error {
	var parts []json.RawMessage
	var err error
	switch value[0] {
	case '[':
		err = json.Unmarshal(value, &parts)
	case '{':
		parts, err = d.addObject(value)
	default:
		err = errNotADump
	}
	for i := 0; err == nil && i < len(parts); i++ {
		err = d.add(parts[i])
	}
	return err
}

// addObject returns the lists within the object that are still to be added.
func (d *dump) addObject(value json.RawMessage) ([]json.RawMessage, error) {
	var o dumpObject
	if err := json.Unmarshal(value, &o); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%s holds a JSON %s, which the AWS CLI does not write there", wrong.Field, wrong.Value)
		}
		return nil, err
	}
	switch {
	case o.AutoScalingGroupName != "":
		d.groups[o.AutoScalingGroupName] = map[string]string{}
		for _, tag := range o.Tags {
			d.groups[o.AutoScalingGroupName][tag.Key] = tag.Value
		}
	case o.InstanceID != nil:
		d.instances = append(d.instances, o.instance())
	case o.InstanceType != "":
		d.types[string(o.InstanceType)] = &ec2types.InstanceTypeInfo{InstanceStorageSupported: new(bytes.Contains(o.InstanceStorageSupported, []byte("true")))}
	case o.ZoneName != "":
		d.zoneIDs[o.ZoneName] = o.ZoneID
	case o.Reservations == nil && o.Instances == nil && o.AutoScalingGroups == nil && o.InstanceTypes == nil && o.AvailabilityZones == nil:
		return nil, errNotADump
	default:
		if o.Reservations != nil {
			d.truncated = o.NextToken != ""
		}
		return slices.Concat(o.Reservations, o.Instances, o.AutoScalingGroups, o.InstanceTypes, o.AvailabilityZones), nil
	}
	return nil, nil
}

func (o *dumpObject) instance() ec2types.Instance {
	instance := ec2types.Instance{
		InstanceId: o.InstanceID, PrivateDnsName: o.PrivateDNSName, SubnetId: o.SubnetID, VpcId: o.VPCID, ImageId: o.ImageID,
		InstanceType: o.InstanceType, Architecture: o.Architecture, InstanceLifecycle: o.InstanceLifecycle,
	}
	if o.Placement != nil {
		instance.Placement = &ec2types.Placement{AvailabilityZone: o.Placement.AvailabilityZone, AvailabilityZoneId: o.Placement.AvailabilityZoneID}
	}
	// A zone's State is a plain string, so only now is its shape known.
	var state struct{ Name ec2types.InstanceStateName }
	if json.Unmarshal(o.State, &state) == nil {
		instance.State = &ec2types.InstanceState{Name: state.Name}
	}
	for _, tag := range o.Tags {
		instance.Tags = append(instance.Tags, ec2types.Tag{Key: &tag.Key, Value: &tag.Value})
	}
	return instance
}

// yamlToJSON turns every scalar into a string, as it was typed. The usual
// converters would make 1.1 of a tag's 1.10, and false of its no.
func yamlToJSON(data []byte) ([]byte, error) {
	var out []byte
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var doc yaml.Node
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return out, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w; is it the output of aws ec2 describe-instances with --output json or yaml?", policy.ExplainSyntaxError(data, err))
		}
		if doc.Content[0].ShortTag() == "!!null" {
			continue
		}
		value, err := nodeToJSON(doc.Content[0])
		if err != nil {
			return nil, err
		}
		out = append(out, value...)
	}
}

func nodeToJSON(node *yaml.Node) (json.RawMessage, error) {
	children := make([]json.RawMessage, len(node.Content))
	for i, child := range node.Content {
		var err error
		if children[i], err = nodeToJSON(child); err != nil {
			return nil, err
		}
	}
	switch {
	case node.Kind == yaml.AliasNode:
		return nil, fmt.Errorf("line %d: YAML aliases are not supported", node.Line)
	case node.Kind == yaml.SequenceNode:
		return json.Marshal(children)
	case node.Kind == yaml.MappingNode:
		object := map[string]json.RawMessage{}
		for i := 0; i < len(children); i += 2 {
			object[node.Content[i].Value] = children[i+1]
		}
		return json.Marshal(object)
	case node.ShortTag() == "!!null":
		return json.RawMessage("null"), nil
	default:
		return json.Marshal(node.Value)
	}
}
