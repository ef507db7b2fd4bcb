package awsapi

import (
	"context"
	"errors"
	"maps"
	"slices"
	"unique"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

// The tagger's calls.
const (
	DescribeTags Action = "ec2:DescribeTags"
	CreateTags   Action = "ec2:CreateTags"
	DeleteTags   Action = "ec2:DeleteTags"
)

// MaxResourcesPerWrite is EC2's limit.
const MaxResourcesPerWrite = 1000

// ResourceTags reads the tags of volumes and network interfaces, by ID.
func (c *Client) ResourceTags(ctx context.Context, ids []string) (map[string]map[string]string, error) {
	tags := make(map[string]map[string]string, len(ids))
	for _, id := range ids {
		tags[id] = map[string]string{}
	}
	for chunk := range slices.Chunk(ids, MaxFilterValues) {
		pages := ec2.NewDescribeTagsPaginator(c.EC2, &ec2.DescribeTagsInput{
			Filters:    []ec2types.Filter{{Name: aws.String("resource-id"), Values: chunk}},
			MaxResults: aws.Int32(1000),
		})
		err := Pages(ctx, DescribeTags, pages, func(page *ec2.DescribeTagsOutput) {
			for _, tag := range page.Tags {
				if resource, asked := tags[aws.ToString(tag.ResourceId)]; asked {
					resource[Intern(tag.Key)] = Intern(tag.Value)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return tags, nil
}

// CreateTags gives all of the resources all of the tags, in one call.
func (c *Client) CreateTags(ctx context.Context, ids []string, tags map[string]string) error {
	_, err := Call(ctx, CreateTags, func(ctx context.Context) (*ec2.CreateTagsOutput, error) {
		return c.EC2.CreateTags(ctx, &ec2.CreateTagsInput{Resources: ids, Tags: toEC2Tags(tags)})
	})
	return err
}

// DeleteTags deletes the tags that still have these values, in one call.
func (c *Client) DeleteTags(ctx context.Context, ids []string, tags map[string]string) error {
	if len(tags) == 0 {
		return errors.New("refusing to call DeleteTags without tags, which would delete every tag")
	}
	_, err := Call(ctx, DeleteTags, func(ctx context.Context) (*ec2.DeleteTagsOutput, error) {
		return c.EC2.DeleteTags(ctx, &ec2.DeleteTagsInput{Resources: ids, Tags: toEC2Tags(tags)})
	})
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

// Intern returns a shared copy of a string from AWS. Similar instances have the same tags,
// so this saves memory.
func Intern(s *string) string {
	return unique.Make(aws.ToString(s)).Value()
}
