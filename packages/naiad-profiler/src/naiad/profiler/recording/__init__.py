"""From launches and scopes to trees and traces."""
