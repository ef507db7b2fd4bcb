package contain

import (
	"strings"
	"testing"
)

func TestPanicBecomesAnErrorWithItsStack(t *testing.T) {
	err := Panic(func() error { panic("boom") })
	if err == nil || !strings.Contains(err.Error(), "boom") || !strings.Contains(err.Error(), "contain_test.go") {
		t.Errorf("got %v", err)
	}
}
