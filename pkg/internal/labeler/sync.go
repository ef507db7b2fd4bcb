package labeler

import (
	"context"
	"errors"
)

// sync takes one Node through five steps, each of which has a file of its own. The hook
// shares the second.
func (c *Controller) sync(ctx context.Context, name string) error {
	s, state := c.observe(name)
	if state == nil {
		return nil
	}
	d, decideErr := c.decide(ctx, s, state)
	allowed := c.withhold(ctx, d, state)
	done, writeErr := c.write(ctx, d, allowed, state)
	c.publish(d, allowed, done, state)
	return errors.Join(decideErr, writeErr)
}
