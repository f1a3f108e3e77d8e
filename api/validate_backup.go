package api

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

const maxSnapshotsKept = 100

func (b Backup) validate(path *field.Path) field.ErrorList {
	errs := validateDelay(path.Child("every"), b.Every, 10*time.Second)
	if b.Keep < 0 || b.Keep > maxSnapshotsKept {
		errs = append(errs, field.Invalid(path.Child("keep"), b.Keep, fmt.Sprintf("must be from 1 to %d", maxSnapshotsKept)))
	}
	return errs
}
