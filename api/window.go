package api

import (
	"errors"
	"slices"
	"sync"
	"time"
	_ "time/tzdata" // A manager's host may have no zone files.
)

// Weekdays are the names in a Window's days, in the order of time.Weekday.
var Weekdays = []string{"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"}

// Hours returns from and to as times since midnight. A Window that is not valid has zeros.
func (w *Window) Hours() (from, to time.Duration) {
	from, _ = timeOfDay(w.From)
	to, _ = timeOfDay(w.To)
	return from, to
}

func timeOfDay(text string) (time.Duration, error) {
	if text == "24:00" {
		return 24 * time.Hour, nil
	}
	parsed, err := time.Parse("15:04", text)
	return time.Duration(parsed.Hour())*time.Hour + time.Duration(parsed.Minute())*time.Minute, err
}

// OpensOn reports whether the window opens on a day of the week.
func (w *Window) OpensOn(day time.Weekday) bool {
	return len(w.Days) == 0 || slices.Contains(w.Days, Weekdays[day])
}

// locations are those that have been loaded. There are some 600.
var locations sync.Map

// Location returns the window's time zone.
func (w *Window) Location() (*time.Location, error) {
	if known, found := locations.Load(w.TimeZone); found {
		return known.(*time.Location), nil
	}
	if !zonePattern.MatchString(w.TimeZone) || w.TimeZone == "Local" {
		return time.UTC, errors.New("that is no name of a time zone")
	}
	location, err := time.LoadLocation(w.TimeZone)
	if err != nil {
		return time.UTC, err
	}
	locations.Store(w.TimeZone, location)
	return location, nil
}
