package rules

import (
	"errors"
	"time"
)

// History says how every version of a table's rows is kept.
type History struct {
	// Keep is how long a version stays after it has ended, or 0 for ever.
	Keep time.Duration `json:"keep,omitempty"`
	// Tiering moves versions by the time since they ended.
	Tiering Tiering `json:"tiering,omitzero"`
}

// Check returns what is wrong with the options, which may be nil.
func (h *History) Check() error {
	switch {
	case h == nil:
		return nil
	case !validAge(h.Keep):
		return errors.New("keep must be whole seconds, and at most 50 years")
	case h.Tiering.Column != "":
		return errors.New("a version ages from when it ended: remove the column")
	case h.Tiering.DeleteAfter != 0:
		return errors.New("versions expire by keep: set that in place of delete_after")
	case h.Keep != 0 && h.Tiering.ColdAfter >= h.Keep:
		return errors.New("versions would expire before they move: make keep longer than cold_after")
	}
	return h.Tiering.checkMove()
}
