package awsapi

import (
	"context"
	"errors"
	"strings"
	"sync"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/smithy-go/middleware"
)

// Health remembers how the latest call of each action ended.
type Health struct {
	mu     sync.Mutex
	latest map[Action]error
}

// Of returns the latest call's error, and whether there has been a call.
func (h *Health) Of(action Action) (called bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	err, called = h.latest[action]
	return called, err
}

func (h *Health) watch(stack *middleware.Stack) error {
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("Health", func(
		ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
	) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		service := strings.ToLower(strings.ReplaceAll(awsmiddleware.GetServiceID(ctx), " ", ""))
		action := Action(service + ":" + awsmiddleware.GetOperationName(ctx))
		h.mu.Lock()
		defer h.mu.Unlock()
		// A missing resource says nothing bad about the call.
		if h.latest[action] = nil; err != nil && FailureOf(err) != NotFound && !errors.Is(err, context.Canceled) {
			h.latest[action] = &CallError{Action: action, Err: err}
		}
		return out, metadata, err
	}), middleware.After)
}
