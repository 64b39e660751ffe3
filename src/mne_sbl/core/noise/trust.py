"""How far the noise's pattern can be trusted, by where it comes from.

The strongest patterns of brain noise that a model misses look like sources. The less is known of
the noise, the stronger they are, and the more is asked of a real source.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Trust:
    """The allowance for noise that the model misses.

    Attributes
    ----------
    overwhelming : float
        A component with this many times the noise's power is signal whatever its shape.
    doubt : float
        How many times the modelled noise a weak component is assumed to hold.
    margin : float
        The log Bayes factor that a source must have to spare, for each time that the brain's
        background multiplies the noise. What is missed grows with that background.
    model_error : float
        The least relative error of a whitened field, from the head model and the coregistration.
        Learned noise raises it, since its whitener stresses directions that are less certain.
    """

    overwhelming: float
    doubt: float
    margin: float
    model_error: float


#: A full covariance that the data bear out.
COVARIANCE = Trust(overwhelming=0.0, doubt=1.0, margin=0.0, model_error=0.1)
#: A baseline, or noise that is plainly that of the sensors.
BASELINE = Trust(overwhelming=15.0, doubt=3.0, margin=0.0, model_error=0.15)
#: The quiet stretches of the fitted window.
QUIET = Trust(overwhelming=40.0, doubt=3.0, margin=0.4, model_error=0.2)
#: The model of sensor noise and brain background alone.
NOTHING = Trust(overwhelming=100.0, doubt=3.0, margin=0.8, model_error=0.2)
