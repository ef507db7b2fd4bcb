package facts

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// XML escapes '<' in text, so no tag's value can pass for one of these.
var addressesStart, addressesEnd = []byte("<privateIpAddressesSet>"), []byte("</privateIpAddressesSet>")

// withoutAddresses keeps the interfaces' IP addresses from the SDK's decoder.
//
// With the VPC CNI, an instance has an address for each pod, and EC2 cannot be
// asked to leave them out. No fact needs them, and decoding them would take most
// of a resync's CPU time and memory.
func withoutAddresses(options *ec2.Options) {
	step := middleware.DeserializeMiddlewareFunc("WithoutAddresses", func(
		ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler,
	) (middleware.DeserializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleDeserialize(ctx, in)
		if response, ok := out.RawResponse.(*smithyhttp.Response); ok && err == nil {
			response.Body = &addressFilter{Closer: response.Body, from: bufio.NewReader(response.Body)}
		}
		return out, metadata, err
	})
	options.APIOptions = append(options.APIOptions, func(stack *middleware.Stack) error {
		return stack.Deserialize.Add(step, middleware.After)
	})
}

// addressFilter passes XML on, but empties each list of addresses.
type addressFilter struct {
	io.Closer
	from     *bufio.Reader
	kept     bytes.Buffer
	skipping bool
	err      error
}

func (f *addressFilter) Read(p []byte) (int, error) {
	for f.kept.Len() < len(p) && f.err == nil {
		piece, err := f.from.ReadSlice('>')
		if !errors.Is(err, bufio.ErrBufferFull) {
			f.err = err
		}
		if !f.skipping || bytes.HasSuffix(piece, addressesEnd) {
			f.kept.Write(piece)
			f.skipping = bytes.HasSuffix(piece, addressesStart)
		}
	}
	if f.kept.Len() == 0 && len(p) > 0 {
		return 0, f.err
	}
	return f.kept.Read(p)
}
