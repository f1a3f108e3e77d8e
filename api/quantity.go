package api

import (
	"errors"
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	// maxQuantity is 8Pi, whose thousandths still fit 64 bits.
	maxQuantity         = 8 << 50
	maxQuantityLength   = 40
	maxQuantityExponent = 30
)

// ErrQuantityRange refuses a quantity that no machine has.
var ErrQuantityRange = errors.New("is out of range; write at most 8Pi, with no exponent beyond 30 and at most 40 characters")

// ParseQuantity is resource.ParseQuantity for text from outside. That one computes 10^99999999 if it is asked to,
// and returns amounts whose Value overflows.
func ParseQuantity(text string) (resource.Quantity, error) {
	if len(text) > maxQuantityLength {
		return resource.Quantity{}, ErrQuantityRange
	}
	if i := strings.LastIndexAny(text, "eE"); i >= 0 {
		// Atoi gives 0 for what is no number, and the nearest int for one that is too large.
		if exponent, _ := strconv.Atoi(text[i+1:]); exponent < -maxQuantityExponent || exponent > maxQuantityExponent {
			return resource.Quantity{}, ErrQuantityRange
		}
	}
	amount, err := resource.ParseQuantity(text)
	if err == nil && !isInRange(amount) {
		return resource.Quantity{}, ErrQuantityRange
	}
	return amount, err
}

func isInRange(amount resource.Quantity) bool {
	return math.Abs(amount.AsApproximateFloat64()) <= maxQuantity
}

// Capped returns an amount whose Value and MilliValue do not overflow: itself, or 8Pi if it is out of range.
func Capped(amount resource.Quantity) resource.Quantity {
	if amount.IsZero() {
		return resource.Quantity{}
	}
	if !isInRange(amount) {
		return *resource.NewQuantity(maxQuantity, resource.BinarySI)
	}
	return amount
}
