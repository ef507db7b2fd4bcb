package instances

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// MaxResourcesPerWrite is EC2's limit.
const MaxResourcesPerWrite = 1000

// ResourceTags reads the tags of volumes and network interfaces, by ID.
func (c *Client) ResourceTags(ctx context.Context, ids []string) (map[string]map[string]string, error) {
	tags := make(map[string]map[string]string, len(ids))
	for _, id := range ids {
		tags[id] = map[string]string{}
	}
	for chunk := range slices.Chunk(ids, maxFilterValues) {
		err := eachPage(func(token *string) (*string, error) {
			out, err := call(ctx, DescribeTags, c.ec2.DescribeTags, &ec2.DescribeTagsInput{
				Filters:    []ec2types.Filter{{Name: aws.String("resource-id"), Values: chunk}},
				MaxResults: aws.Int32(1000),
				NextToken:  token,
			})
			if err != nil {
				return nil, err
			}
			for _, tag := range out.Tags {
				if resource, asked := tags[aws.ToString(tag.ResourceId)]; asked {
					resource[shared(tag.Key)] = shared(tag.Value)
				}
			}
			return out.NextToken, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return tags, nil
}

// CreateTags gives all of the resources all of the tags, in one call.
func (c *Client) CreateTags(ctx context.Context, ids []string, tags map[string]string) error {
	_, err := call(ctx, CreateTags, c.ec2.CreateTags, &ec2.CreateTagsInput{Resources: ids, Tags: toEC2Tags(tags)})
	return err
}

// DeleteTags deletes the tags that still have these values, in one call.
func (c *Client) DeleteTags(ctx context.Context, ids []string, tags map[string]string) error {
	if len(tags) == 0 {
		return errors.New("refusing to call DeleteTags without tags, which would delete every tag")
	}
	_, err := call(ctx, DeleteTags, c.ec2.DeleteTags, &ec2.DeleteTagsInput{Resources: ids, Tags: toEC2Tags(tags)})
	return err
}

// toEC2Tags always sets Value: DeleteTags takes nil to mean any value.
func toEC2Tags(tags map[string]string) []ec2types.Tag {
	var list []ec2types.Tag
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		list = append(list, ec2types.Tag{Key: aws.String(key), Value: aws.String(tags[key])})
	}
	return list
}
