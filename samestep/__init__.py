"""Times one model in six frameworks, after proving that each computed the same training steps.

Workers import this package inside each framework's environment, so this file imports nothing.
"""
