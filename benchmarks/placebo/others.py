"""Tables that played no part in choosing the defaults."""

from benchmarks.placebo import table

CARD = "age fatheduc motheduc momdad14 sinmom14 south66 black smsa south smsa66 KWW IQ married libcrd14"
LIVER = "age ascites hepato spiders edema bili chol albumin copper `alk.phos` ast trig platelet protime stage"
CREDIT = "Seniority Home Time Age Marital Job Expenses Income Assets Debt Price"

ROWS = [
    table("wooldridge/card", "wage", "nearc4", CARD, weights="weight"),
    table("wooldridge/meap01", "math4", "exppp", "lunch enroll read4", cluster="dcode"),
    table("wooldridge/recid", "durat", "workprg", "black alcohol drugs married felon priors educ rules age tserved"),
    table("wooldridge/mroz", "hours", "city", "kidslt6 kidsge6 age educ hushrs huswage motheduc unem exper nwifeinc"),
    table("wooldridge/fertil2", "children", "electric", "yearborn age agesq educ radio tv bicycle urban evermarr"),
    table("survival/pbc", "time", "trt", LIVER),
    table("survival/gbsg", "status", "hormon", "age meno size grade nodes pgr er"),
    table("modeldata/credit_data", "Amount", "Records", CREDIT),
    table("AER/HousePrices", "price", "aircon", "lotsize bedrooms bathrooms stories driveway fullbase garage prefer"),
    table("AER/CASchools", "read", "grades", "students teachers calworks lunch computer expenditure income english"),
    table(
        "mosaicData/HELPrct", "cesd", "homeless", "age d1 drugrisk sex i1 i2 indtot mcs pcs pss_fr racegrp substance"
    ),
]
